//! Reading a request's body within limits on size, time and memory.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use actix_web::web::Payload;
use futures_util::StreamExt;

use crate::limits::{KIB, MIB, REVIEW_BYTES};

/// Nearly every review is smaller, and needs no share of the budget. So large or slow senders cannot starve them.
const FREE_BYTES: usize = 128 * KIB;
const BUDGET_BYTES: usize = 64 * MIB;
/// No API server waits longer.
const READ_TIME: Duration = Duration::from_secs(30);

/// Bytes held by large bodies, over all connections.
#[derive(Default)]
pub struct Budget(AtomicUsize);

pub struct Body<'a> {
    pub bytes: Vec<u8>,
    /// Why `bytes` is only the beginning.
    pub cut_short: Option<&'static str>,
    budget: &'a Budget,
    charged: usize,
}

impl<'a> Body<'a> {
    /// `None` if the sender broke off or stalled.
    pub async fn read(mut payload: Payload, announced: usize, budget: &'a Budget) -> Option<Self> {
        let mut body =
            Self { bytes: Vec::with_capacity(announced.min(FREE_BYTES)), cut_short: None, budget, charged: 0 };
        // The rest of a body that is cut short is still read: a sender that is cut off never sees the answer.
        let reading = async {
            while let Some(chunk) = payload.next().await {
                body.push(&chunk.ok()?);
            }
            Some(())
        };
        tokio::time::timeout(READ_TIME, reading).await.ok()??;
        Some(body)
    }

    fn push(&mut self, chunk: &[u8]) {
        if self.cut_short.is_some() {
            return;
        }
        self.bytes.extend_from_slice(chunk);
        if self.bytes.len() <= FREE_BYTES {
            return;
        }
        self.charged += chunk.len();
        let held = self.budget.0.fetch_add(chunk.len(), Ordering::Relaxed) + chunk.len();
        if self.bytes.len() > REVIEW_BYTES {
            self.cut_short = Some("the review is over the limit of 16 MiB");
        } else if held > BUDGET_BYTES {
            self.cut_short = Some("too many large reviews at once");
        } else {
            return;
        }
        self.bytes = self.bytes[..FREE_BYTES].to_vec();
        self.refund();
    }

    fn refund(&mut self) {
        if self.charged > 0 {
            self.budget.0.fetch_sub(std::mem::take(&mut self.charged), Ordering::Relaxed);
        }
    }
}

impl Drop for Body<'_> {
    fn drop(&mut self) {
        self.refund();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn body(budget: &Budget, size: usize) -> Body<'_> {
        let mut body = Body { bytes: Vec::new(), cut_short: None, budget, charged: 0 };
        body.push(&vec![b' '; size]);
        body
    }

    #[test]
    fn large_bodies_share_a_budget_that_small_ones_do_not_need() {
        let budget = Budget::default();
        let held: Vec<Body> = (0..4).map(|_| body(&budget, REVIEW_BYTES)).collect();
        assert!(held.iter().all(|one| one.cut_short.is_none()));
        assert_eq!(body(&budget, MIB).cut_short, Some("too many large reviews at once"));
        assert_eq!(body(&budget, FREE_BYTES).cut_short, None);
        drop(held);
        assert_eq!(budget.0.load(Ordering::Relaxed), 0);
    }
}
