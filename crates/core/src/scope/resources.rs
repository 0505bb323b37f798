//! Which resource each route draws on, as GitHub and Discord say in a header of each answer.

use crate::content::Labels;

/// An API has a few resources, and a route is remembered only if it differs from those around it.
const MOST_ROUTES: usize = 256;

/// The waiting requests that may be looked at for each answer, and for the first.
const SEARCHED: u32 = 16;
const SEARCHED_AT_FIRST: u32 = 1 << 20;

#[derive(Debug, Default)]
pub struct Resources {
    /// That of the first answer, and of any route that is not known to have another.
    pub usual: u32,
    /// By the start of the path, with those least lately in use first.
    routes: Vec<(u32, u32)>,
    /// A route has been learned since the waiting requests were last searched.
    has_news: bool,
    /// How many of them may yet be looked at, which keeps the cost in proportion to the answers.
    credit: u32,
}

impl Resources {
    /// The longest start of the path that is known decides. `None` while there is only one.
    #[inline]
    pub fn of(&self, labels: &Labels) -> Option<u32> {
        self.routes.first()?;
        let known = starts(labels).into_iter().rev().find_map(|start| self.find(start));
        Some(known.map_or(self.usual, |index| self.routes[index].1))
    }

    /// Says whether that is news.
    pub fn learn(&mut self, labels: &Labels, resource: u32) -> bool {
        if self.usual == 0 {
            (self.usual, self.credit) = (resource, SEARCHED_AT_FIRST);
        }
        self.credit = self.credit.saturating_add(SEARCHED);
        if resource == self.of(labels).unwrap_or(self.usual) {
            return false;
        }
        // Past three segments routes cannot be told apart, and the first word stands.
        let starts = starts(labels);
        let known = starts.iter().rposition(|&start| self.find(start).is_some());
        let Some(&start) = starts.get(known.map_or(0, |it| it + 1)) else { return false };
        // If a short start were forgotten and learned again, every request under it would move.
        for start in starts {
            if let Some(index) = self.find(start) {
                self.routes[index..].rotate_left(1);
            }
        }
        if self.routes.len() == MOST_ROUTES {
            self.routes.remove(0);
        }
        self.routes.push((start, resource));
        self.has_news = true;
        true
    }

    /// Whether to look among so many `waiting` requests for those of a route that has been learned.
    pub fn is_worth_a_search(&mut self, waiting: u32) -> bool {
        let left = self.credit.checked_sub(waiting).filter(|_| self.has_news);
        left.map(|left| (self.credit, self.has_news) = (left, false)).is_some()
    }

    fn find(&self, start: u32) -> Option<usize> {
        self.routes.iter().position(|&(known, _)| known == start)
    }
}

fn starts(labels: &Labels) -> [u32; 3] {
    [labels.first_segment, labels.second_segment, labels.third_segment]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::content::{RequestContent, read_request};

    fn labels(path: &str) -> Labels {
        read_request(&RequestContent { url: format!("https://a/{path}"), ..<_>::default() }).labels
    }

    #[test]
    fn one_answer_teaches_its_neighbours_until_one_of_them_differs() {
        let mut resources = Resources::default();
        let answers = [("repos/a", 1), ("users/b", 1), ("search/issues", 2), ("search/code", 3)];
        let news = answers.map(|(path, resource)| resources.learn(&labels(path), resource));
        assert_eq!(news, [false, false, true, true]);
        let paths = ["orgs/c", "search/users", "search/code?q=x"];
        assert_eq!(paths.map(|path| resources.of(&labels(path))), [1, 2, 3].map(Some));
    }
}
