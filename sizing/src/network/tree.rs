//! Who forwards to whom.

use super::{Fault, Manager, NetworkError};

/// The most managers in a network. A group counts as one.
pub const MAX_MANAGERS: usize = 256;

/// Managers are known by their positions.
pub(super) struct Tree {
    pub(super) receivers: Vec<Option<usize>>,
    /// Each comes after all that send to it.
    pub(super) order: Vec<usize>,
}

impl Tree {
    pub(super) fn new(managers: &[Manager]) -> Result<Self, NetworkError> {
        if managers.is_empty() {
            return Err(NetworkError { manager: None, fault: Fault::Empty });
        }
        if managers.len() > MAX_MANAGERS {
            return Err(Fault::TooMany.at(MAX_MANAGERS));
        }
        let positions = 0..managers.len();
        let receivers: Vec<_> = positions
            .clone()
            .map(|at| receiver(managers, at).map_err(|fault| fault.at(at)))
            .collect::<Result<_, _>>()?;
        let depths: Vec<_> =
            positions.clone().map(|at| depth(managers, &receivers, at)).collect::<Result<_, _>>()?;
        let mut order: Vec<_> = positions.collect();
        order.sort_by_key(|&at| std::cmp::Reverse(depths[at]));
        Ok(Self { receivers, order })
    }
}

fn receiver(managers: &[Manager], at: usize) -> Result<Option<usize>, Fault> {
    let find = |name: &str| managers.iter().position(|manager| manager.name == name);
    let Manager { name: own, to, .. } = &managers[at];
    if find(own) != Some(at) {
        return Err(Fault::SameName(own.clone()));
    }
    let unknown = |name: &String| Fault::UnknownName {
        name: name.clone(),
        choices: managers.iter().map(|manager| &manager.name).filter(|name| *name != own).cloned().collect(),
    };
    to.as_ref().map(|name| find(name).ok_or_else(|| unknown(name))).transpose()
}

/// How many managers a message passes from `start` until it is consumed.
fn depth(managers: &[Manager], receivers: &[Option<usize>], start: usize) -> Result<usize, NetworkError> {
    let (mut path, mut last) = (vec![start], start);
    while let Some(next) = receivers[last] {
        if let Some(first) = path.iter().position(|&passed| passed == next) {
            let names = path[first..].iter().chain([&next]).map(|&at| managers[at].name.clone());
            return Err(Fault::Cycle(names.collect()).at(last));
        }
        path.push(next);
        last = next;
    }
    Ok(path.len())
}
