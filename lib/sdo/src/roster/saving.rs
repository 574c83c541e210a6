//! Which objects the store has no current copy of.

use std::hash::Hash;

use super::Roster;
use super::resident::{Class, Stored};

impl<K: Clone + Eq + Hash, V, W> Roster<K, V, W> {
    /// Whether an object is in RAM, and the store does not yet have it as it is.
    pub fn is_unsaved(&self, key: &K) -> bool {
        self.residents.get(key).is_some_and(|resident| resident.stored != Stored::Saved)
    }

    /// All such objects.
    pub fn unsaved_keys(&self) -> impl Iterator<Item = &K> {
        Class::ALL.into_iter().flat_map(|class| self.lines[class.line(false)].values())
    }

    /// Those of them that are leaving.
    pub fn unsaved_leaving(&self) -> impl Iterator<Item = &K> {
        self.lines[Class::Leaving.line(false)].values()
    }

    /// Whether they alone fill the policy's space, so that only a save can make room for another object.
    pub fn is_full_of_unsaved(&self) -> bool {
        !self.policy.allows(self.unsaved() + 1, self.sums.unsaved_bytes + self.sums.saving_bytes + 1)
    }

    /// The objects that changed, for the caller to save as they are now. Then it calls [`Self::end_save`].
    pub fn begin_save(&mut self) -> Vec<K> {
        self.begin_save_of(self.unsaved_keys().cloned().collect())
    }

    /// As [`Self::begin_save`], among these objects only.
    pub fn begin_save_of(&mut self, mut keys: Vec<K>) -> Vec<K> {
        keys.retain(|key| self.pass(key, Stored::Unsaved, Stored::Saving));
        self.saving.extend_from_slice(&keys);
        keys
    }

    /// Ends the save that is under way. An object that changed meanwhile stays unsaved.
    pub fn end_save(&mut self, succeeded: bool) {
        for key in std::mem::take(&mut self.saving) {
            self.pass(&key, Stored::Saving, if succeeded { Stored::Saved } else { Stored::Unsaved });
        }
    }

    fn pass(&mut self, key: &K, from: Stored, to: Stored) -> bool {
        self.residents.get(key).is_some_and(|resident| resident.stored == from)
            && self.update(key, |resident| resident.stored = to).is_some()
    }
}
