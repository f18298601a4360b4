mod shop {
    #[inline(never)]
    pub fn forget_cart(bytes: usize) {
        unsafe { std::ptr::read_volatile(&std::mem::ManuallyDrop::new(Vec::<u8>::with_capacity(bytes)).as_ptr()) };
    }
}

fn main() {
    std::thread::spawn(|| shop::forget_cart(1234)).join().unwrap();
    println!("{}", std::panic::catch_unwind(|| shop::forget_cart(766)).is_ok());
}
