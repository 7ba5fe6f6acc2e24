//! A place in a list that may be longer than the screen.

/// The selected line and the scroll position.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    pub at: usize,
    top: usize,
    /// How many lines showed last time.
    pub page: usize,
}

impl Cursor {
    pub fn move_by(&mut self, distance: isize, len: usize) {
        self.at = self.at.saturating_add_signed(distance).min(len.saturating_sub(1));
    }

    /// Which of `len` lines to show: those of last time, if the cursor and its neighbours are
    /// still among them.
    pub fn visible(&mut self, len: usize, height: u16) -> std::ops::Range<usize> {
        self.page = height.into();
        self.move_by(0, len);
        let margin = usize::from(height > 4);
        let lowest = (self.at + 1 + margin).saturating_sub(self.page);
        self.top = self.top.max(lowest).min(self.at.saturating_sub(margin));
        self.top = self.top.min(len.saturating_sub(self.page));
        self.top..len.min(self.top + self.page)
    }
}
