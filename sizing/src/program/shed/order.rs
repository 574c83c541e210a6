//! Resolves a file's names, and puts its nodes in an order in which each follows its sources.

use std::collections::HashMap;

use toml::Spanned;

use super::schema::{File, Input, Join, Operator, Output};
use crate::program::source::Mistake;
use crate::program::source::values::Name;

const MAX_NODES: usize = 256;

#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    Input(&'a Input),
    Operator(&'a Operator),
    Join(&'a Join),
    Output(&'a Output),
}

#[derive(Clone, Copy)]
pub(super) struct Declared<'a> {
    pub(super) key: &'a Spanned<Name>,
    pub(super) part: Part<'a>,
}

impl<'a> Declared<'a> {
    pub(super) fn name(&self) -> &'a str {
        &self.key.get_ref().0
    }

    pub(super) fn sources(&self) -> Vec<&'a Spanned<Name>> {
        match self.part {
            Part::Input(_) => vec![],
            Part::Operator(Operator { from, .. }) | Part::Output(Output { from, .. }) => vec![from],
            Part::Join(join) => vec![&join.left.from, &join.right.from],
        }
    }
}

/// Apart from sources coming first, the file's order is kept.
pub(super) fn sources_first(file: &File) -> Result<Vec<Declared<'_>>, Mistake> {
    let declared = in_file_order(file);
    if let Some(extra) = declared.get(MAX_NODES) {
        let cause = format!("a network has at most {MAX_NODES} nodes; plan its separate parts one at a time");
        return Err(Mistake::at(extra.key.span(), cause));
    }
    let mut walk = Walk::default();
    for &node in &declared {
        if walk.by_name.insert(node.name(), node).is_some() {
            let cause = format!("{:?} already names another node; give each its own name", node.name());
            return Err(Mistake::at(node.key.span(), cause));
        }
    }
    declared.iter().try_for_each(|&node| walk.visit(node))?;

    if file.outputs.is_empty() {
        return Err(Mistake::anywhere(
            "it has no outputs; add [inputs.NAME], [operators.NAME] and [outputs.NAME] tables",
        ));
    }
    let sources: Vec<_> = declared.iter().flat_map(Declared::sources).collect();
    match declared.iter().find(|node| !matches!(node.part, Part::Output(_)) && !sources.contains(&node.key)) {
        Some(unused) => {
            let cause = format!("{:?} leads to no output; name it in a `from`, or remove it", unused.name());
            Err(Mistake::at(unused.key.span(), cause))
        }
        None => Ok(walk.ordered),
    }
}

fn in_file_order(file: &File) -> Vec<Declared<'_>> {
    let inputs = file.inputs.iter().map(|(key, input)| (key, Part::Input(input)));
    let operators = file.operators.iter().map(|(key, operator)| (key, Part::Operator(operator)));
    let joins = file.joins.iter().map(|(key, join)| (key, Part::Join(join)));
    let outputs = file.outputs.iter().map(|(key, output)| (key, Part::Output(output)));
    let all = inputs.chain(operators).chain(joins).chain(outputs);
    let mut declared: Vec<_> = all.map(|(key, part)| Declared { key, part }).collect();
    declared.sort_by_key(|node| node.key.span().start);
    declared
}

#[derive(Default)]
struct Walk<'a> {
    by_name: HashMap<&'a str, Declared<'a>>,
    /// The nodes being visited, each a source of the one before.
    path: Vec<&'a str>,
    ordered: Vec<Declared<'a>>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, node: Declared<'a>) -> Result<(), Mistake> {
        if self.ordered.iter().any(|done| done.key == node.key) {
            return Ok(());
        }
        self.path.push(node.name());
        for source in node.sources() {
            let found =
                self.resolve(&source.get_ref().0).map_err(|cause| Mistake::at(source.span(), cause))?;
            self.visit(found)?;
        }
        self.path.pop();
        self.ordered.push(node);
        Ok(())
    }

    fn resolve(&self, name: &str) -> Result<Declared<'a>, String> {
        let Some(&found) = self.by_name.get(name) else {
            return Err(format!("no input, operator or join is named {name:?}; {}", self.choices()));
        };
        if matches!(found.part, Part::Output(_)) {
            return Err(format!("{name:?} is an output, which feeds nothing; {}", self.choices()));
        }
        if let Some(start) = self.path.iter().position(|&visiting| visiting == name) {
            let cycle: Vec<_> = self.path[start..].iter().rev().copied().collect();
            return Err(format!(
                "this makes a cycle, {name} → {}; messages must flow one way",
                cycle.join(" → ")
            ));
        }
        Ok(found)
    }

    fn choices(&self) -> String {
        let feeds =
            |node: &&Declared| !matches!(node.part, Part::Output(_)) && !self.path.contains(&node.name());
        let mut names: Vec<_> = self.by_name.values().filter(feeds).map(Declared::name).collect();
        names.sort_unstable();
        match names.len() {
            0 => "add an [inputs.NAME] table".into(),
            1..=10 => format!("choose from {}", names.join(", ")),
            count => format!("choose from {} and {} more", names[..10].join(", "), count - 10),
        }
    }
}
