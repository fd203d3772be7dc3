//! How long a piece of work should take: by its address, else by its block, else by its type.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::times::{self, Activity, Series, median};
use crate::address::{self, Kind};
use crate::record::Record;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Usual {
    pub time: Duration,
    pub longest: Duration,
}

#[derive(Debug, Default)]
pub struct UsualTimes {
    by_stack: FxHashMap<String, FxHashMap<Activity, TimeTable>>,
}

#[derive(Debug, Default)]
struct TimeTable {
    by_address: FxHashMap<String, Usual>,
    by_block: FxHashMap<String, Usual>,
    by_type: FxHashMap<String, Usual>,
    /// For each block, the usual times of the instances that it last had.
    instances: FxHashMap<String, Vec<Duration>>,
}

impl UsualTimes {
    /// `records` are newest first, and of one workspace.
    pub fn of(records: &[Record]) -> Self {
        let mut groups = FxHashMap::<_, Vec<_>>::default();
        for (subject, series) in times::gather(records) {
            groups.entry((subject.stack, subject.activity)).or_default().push((subject.vertex, series));
        }
        let mut all = Self::default();
        for ((stack, activity), group) in groups {
            all.by_stack.entry(stack.to_owned()).or_default().insert(activity, TimeTable::of(&group));
        }
        all
    }

    pub fn knows(&self, stack: &str) -> bool {
        self.by_stack.contains_key(stack)
    }

    pub fn of_work(&self, stack: &str, vertex: &str, activity: Activity) -> Option<Usual> {
        let table = self.by_stack.get(stack)?.get(&activity)?;
        let usual =
            table.by_address.get(vertex).or_else(|| table.by_block.get(&address::without_keys(vertex)));
        usual.or_else(|| table.by_type.get(&Kind::of(vertex).title())).copied()
    }

    /// How long each instance of a block took in the latest plan that had the block.
    pub fn of_instances(&self, stack: &str, block: &str) -> Option<&[Duration]> {
        self.by_stack.get(stack)?.get(&Activity::Plan)?.instances.get(block).map(Vec::as_slice)
    }
}

impl TimeTable {
    fn of(all: &[(&str, Series)]) -> Self {
        let mut table = Self::default();
        let mut blocks = FxHashMap::<_, Vec<_>>::default();
        let mut types = FxHashMap::<_, Vec<_>>::default();
        for (vertex, series) in all {
            table.by_address.insert((*vertex).to_owned(), together(&[series]));
            blocks.entry(address::without_keys(vertex)).or_default().push(series);
            types.entry(Kind::of(vertex).title()).or_default().push(series);
        }
        for (block, members) in blocks {
            let newest_run = members.iter().map(|series| series.newest_run).min();
            let latest = members.iter().filter(|series| Some(series.newest_run) == newest_run);
            table.instances.insert(block.clone(), latest.map(|series| series.usual()).collect());
            table.by_block.insert(block, together(&members));
        }
        table.by_type = types.into_iter().map(|(title, members)| (title, together(&members))).collect();
        table
    }
}

fn together(members: &[&Series]) -> Usual {
    Usual {
        time: median(members.iter().map(|series| series.usual())),
        longest: members.iter().map(|series| series.longest()).max().unwrap_or_default(),
    }
}
