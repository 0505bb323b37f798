//! What is on its way to the other replicas.

/// Items go out with the next request, and again with each later one until a reply comes.
#[derive(Debug)]
pub struct Outbox<T> {
    items: Vec<T>,
    sent: usize,
}

impl<T> Default for Outbox<T> {
    fn default() -> Self {
        Self { items: Vec::new(), sent: 0 }
    }
}

impl<T> Outbox<T> {
    /// Takes the place of the last item, if that has not gone out and `replaces` it.
    pub fn push(&mut self, item: T, replaces: impl Fn(&T) -> bool) {
        if self.has_news() {
            self.items.pop_if(|last| replaces(last));
        }
        self.items.push(item);
    }

    pub fn has_news(&self) -> bool {
        self.items.len() > self.sent
    }

    pub fn send(&mut self, is_current: impl Fn(&T) -> bool) -> &[T] {
        self.items.retain(is_current);
        self.sent = self.items.len();
        &self.items
    }

    pub fn on_reply(&mut self) {
        self.items.drain(..std::mem::take(&mut self.sent));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_goes_again_until_it_is_answered_and_only_an_unsent_one_is_replaced() {
        let mut outbox = Outbox::default();
        outbox.push(1, |_| true);
        assert_eq!(outbox.send(|_| true), [1]);
        outbox.push(2, |_| true);
        outbox.push(3, |_| true);
        assert_eq!(outbox.send(|_| true), [1, 3]);
        outbox.push(4, |_| true);
        outbox.on_reply();
        assert_eq!(outbox.send(|_| true), [4]);
    }
}
