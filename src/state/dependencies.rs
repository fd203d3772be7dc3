//! What each vertex of a plan or an apply waits for, and which have finished.
//!
//! Terraform logs the whole graph just before it walks it:
//!
//! ```text
//! [TRACE] Completed graph transform:
//! aws_subnet.a - *terraform.NodeApplyableResourceInstance
//!   aws_vpc.v - *terraform.NodeApplyableResourceInstance
//! ```
//!
//! OpenTofu and older Terraforms log it, indented, after every transform that changes it. Each dump is only
//! copied; the last one before a walk is parsed.

use std::sync::Arc;

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::MAX_VERTICES;
use crate::address::{self, Kind};
use crate::parse::core_event::CoreEvent;
use crate::record::Phase;
use crate::time::Moment;

/// A larger dump is dropped, and its walk has no estimate.
const MAX_DUMP: usize = 32 << 20;

#[derive(Debug, Default)]
pub struct Dependencies {
    /// The latest plan or apply, if its graph was logged.
    pub walk: Option<GraphWalk>,
    dump: Vec<u8>,
    is_in_dump: bool,
    /// The vertices that start now are those of `walk`, not of a validation that has the same names.
    is_walking: bool,
}

#[derive(Debug)]
pub struct GraphWalk {
    pub phase: Phase,
    pub began: Moment,
    /// When a vertex last finished.
    pub advanced: Moment,
    pub nodes: Vec<WalkNode>,
    indexes: FxHashMap<Arc<str>, u32>,
    starts: u32,
}

#[derive(Debug)]
pub struct WalkNode {
    pub name: Arc<str>,
    /// The indexes of the nodes that it waits for.
    pub needs: Vec<u32>,
    pub visit: Visit,
    /// It stands for a subgraph, whose resource instances are among its needs.
    pub is_expanded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visit {
    NotStarted,
    /// Running, or at this place in the queue behind `-parallelism`.
    Started(u32),
    Done,
    Failed,
    /// Something that it waited for has failed.
    Skipped,
}

impl Dependencies {
    /// The first line of an entry, and what it means.
    pub fn read(&mut self, text: &[u8], event: &CoreEvent<'_>, now: Moment) {
        self.is_in_dump = false;
        let walk = if self.is_walking { self.walk.as_mut() } else { None };
        match (event, walk) {
            (CoreEvent::Chatter, _) if text.starts_with(b"Completed graph transform") => {
                // An entry of a JSON log has all of its lines in its text.
                let (heading, lines) = text.split_once_str("\n").unwrap_or((text, b""));
                if heading.trim_ascii_end().ends_with(b":") {
                    self.dump.clear();
                    self.is_in_dump = true;
                    self.read_more(lines);
                }
            }
            (&CoreEvent::Walk(phase), _) => {
                let dump = std::mem::take(&mut self.dump);
                self.is_walking = matches!(phase, Phase::Plan | Phase::Apply);
                if self.is_walking {
                    self.walk = GraphWalk::parse(&dump.to_str_lossy(), phase, now);
                }
            }
            (CoreEvent::Started(name), Some(walk)) => walk.start(name),
            (CoreEvent::Expanded(name), Some(walk)) => {
                if let Some(node) = walk.node(name) {
                    node.is_expanded = true;
                }
            }
            (CoreEvent::Finished { vertex, failed }, Some(walk)) => {
                walk.end(vertex, if *failed { Visit::Failed } else { Visit::Done }, now);
            }
            (CoreEvent::Skipped(name), Some(walk)) => walk.end(name, Visit::Skipped, now),
            _ => {}
        }
    }

    /// A further line of the latest entry.
    pub fn read_more(&mut self, line: &[u8]) {
        if !self.is_in_dump {
            return;
        }
        if self.dump.len() + line.len() > MAX_DUMP {
            self.dump = Vec::new();
            self.is_in_dump = false;
            return;
        }
        self.dump.extend_from_slice(line);
        self.dump.push(b'\n');
    }
}

impl GraphWalk {
    fn parse(dump: &str, phase: Phase, now: Moment) -> Option<Self> {
        let mut walk = Self {
            phase,
            began: now,
            advanced: now,
            nodes: Vec::new(),
            indexes: FxHashMap::default(),
            starts: 0,
        };
        let mut vertex_indent = None;
        let mut vertex = None;
        for (line, _node_type) in dump.lines().filter_map(|line| line.rsplit_once(" - ")) {
            let name = line.trim_start();
            let indent = line.len() - name.len();
            // Every subgraph has a `root` too, so its visits tell nothing.
            let index = if name == "root" { None } else { Some(walk.add(name)?) };
            if indent <= *vertex_indent.get_or_insert(indent) {
                vertex = index;
            } else if let Some(vertex) = vertex {
                walk.nodes[vertex as usize].needs.extend(index);
            }
        }
        vertex_indent.map(|_| walk)
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.indexes.get(name).map(|&index| index as usize)
    }

    pub fn has_ended(&self) -> bool {
        !self.nodes.iter().any(|node| matches!(node.visit, Visit::NotStarted | Visit::Started(_)))
    }

    fn add(&mut self, name: &str) -> Option<u32> {
        if let Some(&index) = self.indexes.get(name) {
            return Some(index);
        }
        if self.nodes.len() >= MAX_VERTICES {
            return None;
        }
        let index = self.nodes.len() as u32;
        let name = Arc::<str>::from(name);
        self.indexes.insert(name.clone(), index);
        self.nodes.push(WalkNode { name, needs: Vec::new(), visit: Visit::NotStarted, is_expanded: false });
        Some(index)
    }

    fn node(&mut self, name: &[u8]) -> Option<&mut WalkNode> {
        let index = self.index_of(name.to_str().ok()?)?;
        self.nodes.get_mut(index)
    }

    fn start(&mut self, name: &[u8]) {
        let Ok(name) = name.to_str() else { return };
        let Some(index) = self.index_of(name).or_else(|| self.add_instance(name)) else { return };
        self.starts += 1;
        let node = &mut self.nodes[index];
        node.visit = Visit::Started(self.starts);
        // In older versions the only instance of a block has the block's own name.
        node.is_expanded = false;
    }

    /// A plan learns a block's instances only when it gets to the block.
    fn add_instance(&mut self, name: &str) -> Option<usize> {
        if self.phase != Phase::Plan || !matches!(Kind::of(name), Kind::Resource(_) | Kind::DataSource(_)) {
            return None;
        }
        let block = address::without_keys(address::label(name));
        let parent = self.index_of(&format!("{block} (expand)")).or_else(|| self.index_of(&block))?;
        let index = self.add(name)?;
        self.nodes[parent].needs.push(index);
        Some(index as usize)
    }

    fn end(&mut self, name: &[u8], how: Visit, now: Moment) {
        if let Some(node) =
            self.node(name).filter(|node| matches!(node.visit, Visit::NotStarted | Visit::Started(_)))
        {
            node.visit = how;
            self.advanced = now;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn walk_after(dumps: &[(&str, &str)]) -> Option<GraphWalk> {
        let mut dependencies = Dependencies::default();
        for (heading, lines) in dumps {
            dependencies.read(heading.as_bytes(), &CoreEvent::Chatter, Moment::default());
            lines.lines().for_each(|line| dependencies.read_more(line.as_bytes()));
        }
        dependencies.read(b"", &CoreEvent::Walk(Phase::Apply), Moment::default());
        dependencies.walk
    }

    fn edges(walk: &GraphWalk) -> Vec<(&str, Vec<&str>)> {
        let name = |&index: &u32| &*walk.nodes[index as usize].name;
        walk.nodes.iter().map(|node| (&*node.name, node.needs.iter().map(name).collect())).collect()
    }

    #[test]
    fn the_last_dump_before_a_walk_is_its_graph_in_either_form() {
        let plain = "a.b[\"x - y\"] - *T\n  a.c (destroy) - *T\na.c (destroy) - *T\nroot - *T\n  a.c (destroy) - *T\n";
        let indented: String = plain.lines().map(|line| format!("  {line}\n")).collect();
        let older = [
            ("Completed graph transform *A with new graph:", "  pruned.x - *T\n  ------"),
            ("Completed graph transform *B with new graph:", &format!("{indented}  ------")),
            ("Completed graph transform *C (no changes)", ""),
            ("Executing something else", "not.a_vertex - at all"),
        ];
        let in_json = format!("Completed graph transform:\n{plain}  ------");
        for dumps in [&older[..], &[("Completed graph transform:", plain)], &[(&in_json, "")]] {
            let expected = [("a.b[\"x - y\"]", vec!["a.c (destroy)"]), ("a.c (destroy)", vec![])];
            assert_eq!(edges(&walk_after(dumps).unwrap()), expected);
        }
        assert!(walk_after(&[]).is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 200, ..ProptestConfig::default() })]

        #[test]
        fn any_dump_gives_edges_between_its_own_nodes(dump in "( {0,4}(root|[aé.\"]{0,3})( - T)?\n){0,12}") {
            for walk in walk_after(&[("Completed graph transform:", &dump)]).iter() {
                let mut needs = walk.nodes.iter().flat_map(|node| &node.needs);
                prop_assert!(needs.all(|&need| (need as usize) < walk.nodes.len()));
            }
        }
    }
}
