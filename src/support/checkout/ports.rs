//! The local ports of an isolated checkout. Each is the written one plus the checkout's offset, or the
//! next free one after that, and stays so from one start to the next.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;

use super::{Checkout, Record};

const OFFSET_STEP: u16 = 100;
/// Below this, only root may listen.
const FIRST_UNPRIVILEGED: u16 = 1024;

pub(super) fn free_offset(others: &[Record]) -> u16 {
    let mut offsets = (OFFSET_STEP..=u16::MAX).step_by(OFFSET_STEP.into());
    offsets.find(|it| others.iter().all(|other| other.port_offset != *it)).unwrap_or(OFFSET_STEP)
}

impl Checkout {
    /// Gives each of these ports one of the checkout's own, unless it has one by now.
    pub fn move_ports(&self, written: &[u16], is_free: &dyn Fn(u16) -> bool) -> Result<()> {
        let mut moved = self.moved_ports.lock();
        let is_new = |port: &u16| *port != 0 && !moved.contains_key(port);
        let new: Vec<_> = written.iter().copied().filter(is_new).collect();
        if new.is_empty() {
            return Ok(());
        }
        self.remember(|record| {
            let others = Record::all().into_iter().filter(|other| other.name != record.name);
            // The written ports are left to the checkout that is not isolated, which may start later.
            let ports = others.flat_map(|other| other.ports).flat_map(<[u16; 2]>::from);
            let mut reserved: HashSet<_> = ports.chain(written.iter().copied()).collect();
            reserved.extend(moved.iter().flat_map(|(from, to)| [*from, *to]));
            // While `plan` looks, the checkout's own instance may be listening.
            let keeps = |port| !written.contains(&port) && (!self.runs || is_free(port));
            record.ports.retain(|from, to| !new.contains(from) || keeps(*to));
            assign(&mut record.ports, &new, record.port_offset, reserved, is_free);
            moved.extend(new.iter().filter_map(|port| Some((*port, *record.ports.get(port)?))));
        })
    }

    /// `None` if the port stays as it was written.
    pub fn moved_port(&self, written: u16) -> Option<u16> {
        self.moved_ports.lock().get(&written).copied()
    }
}

fn assign(
    ports: &mut BTreeMap<u16, u16>,
    written: &[u16],
    offset: u16,
    mut reserved: HashSet<u16>,
    is_free: &dyn Fn(u16) -> bool,
) {
    reserved.extend(ports.iter().flat_map(|(from, to)| [*from, *to]));
    for &port in written {
        if !ports.contains_key(&port) {
            let above = port.checked_add(offset).into_iter().flat_map(|first| first..=u16::MAX);
            let mut candidates = above.chain(FIRST_UNPRIVILEGED..=u16::MAX);
            let found = candidates.find(|it| !reserved.contains(it) && is_free(*it));
            reserved.extend(found);
            ports.extend(found.map(|found| (port, found)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_moves_by_the_offset_and_past_what_is_taken() {
        let (mut ports, written) =
            (BTreeMap::from([(5432, 7000)]), [5432, 8000, 8100, 65500, 8000]);
        assign(&mut ports, &written, 100, written.into(), &|port| port != 8101);
        assert_eq!(
            Vec::from_iter(ports),
            [(5432, 7000), (8000, 8102), (8100, 8200), (65500, 1024)]
        );
    }
}
