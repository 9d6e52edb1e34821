/// A review makes some hundreds of small allocations, which took a sixth of its time with glibc's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    spreadguard::run()
}
