use std::collections::HashMap;

struct Index {
    rows: HashMap<u32, Vec<String>>,
}

impl Index {
    #[inline(never)]
    fn remember(&mut self, key: u32) {
        self.rows.entry(key).or_default().push("x".repeat(1000));
    }
}

fn main() {
    let mut index = Index { rows: HashMap::new() };
    (0..100).for_each(|key| index.remember(key));
    std::mem::forget(index);
}
