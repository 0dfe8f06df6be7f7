//! A list of statics that only grows. It takes no lock and allocates nothing, so constructors and
//! fork handlers may use it, and a fork at any moment leaves it whole.

use once_cell::race::OnceRef;

/// The start of a list, or the rest of it after one item.
pub(crate) struct Chain<T: 'static>(OnceRef<'static, T>);

/// An item that holds the rest of its list.
pub(crate) trait Linked: Sized + Sync + 'static {
    fn rest(&self) -> &Chain<Self>;
}

impl<T: Linked> Chain<T> {
    pub(crate) const fn new() -> Self {
        Self(OnceRef::new())
    }

    /// Appends `item`, unless it is there already.
    pub(crate) fn add(&self, item: &'static T) {
        let mut chain = self;
        loop {
            let found = chain.0.get_or_init(|| item);
            if std::ptr::eq(found, item) {
                return;
            }
            chain = found.rest();
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &'static T> {
        std::iter::successors(self.0.get(), |item| item.rest().0.get())
    }
}
