apiVersion: v2
name: spreadguard
description: An admission webhook that fixes placement rules which cannot work on the cluster's nodes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
