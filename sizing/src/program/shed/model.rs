//! A file's network, built for the planner, with the names that the planner does not keep.

use std::collections::BTreeMap;
use std::time::Duration;

use mq_sizing::shed::{Join, Network, Node, Objective, ShedError};

use super::demand::Demand;
use super::order::{self, Part};
use super::schema::{self, File};
use crate::program::source::Mistake;

/// The road map grows with the knees times the outputs.
const MAX_KNEES: usize = 2048;

pub(super) struct Model {
    pub(super) network: Network,
    pub(super) objective: Objective,
    pub(super) servers: f64,
    pub(super) headroom: f64,
    pub(super) drop_cost: Duration,
    pub(super) melt_time: Option<Duration>,
    pub(super) inputs: Vec<Input>,
    pub(super) outputs: Vec<(Node, Demand)>,
    nodes: BTreeMap<Node, Known>,
}

pub(super) struct Input {
    pub(super) node: Node,
    pub(super) rate: f64,
    pub(super) queued: f64,
}

struct Known {
    name: String,
    offset: usize,
    /// The nodes whose messages come to this one, and itself.
    upstream: Vec<Node>,
    is_joined: bool,
}

impl Model {
    pub(super) fn new(file: &File) -> Result<Self, Mistake> {
        let mut model = Self {
            network: Network::new(),
            objective: file.objective.0,
            servers: file.servers.map_or(1.0, |servers| servers.0),
            headroom: file.headroom.map_or(1.0, |share| share.0),
            drop_cost: file.drop_cost.0,
            melt_time: file.melt_time.as_ref().map(|time| time.get_ref().0),
            inputs: Vec::new(),
            outputs: Vec::new(),
            nodes: BTreeMap::new(),
        };
        if let Some(time) = file.melt_time.as_ref().filter(|time| time.get_ref().0.is_zero()) {
            return Err(Mistake::at(time.span(), "no queue melts in no time; give one such as \"10s\""));
        }
        model.network.set_drop_cost(model.drop_cost.as_secs_f64());
        model.network.set_melt_rate(model.melt_time.map_or(0.0, |time| time.as_secs_f64().recip()));

        let mut built: BTreeMap<&str, Node> = BTreeMap::new();
        for declared in order::sources_first(file)? {
            let sources: Vec<_> =
                declared.sources().iter().map(|name| built[name.get_ref().0.as_str()]).collect();
            let node = model.add(declared.part, &sources)?;
            built.insert(declared.name(), node);

            let known = sources.iter().map(|source| &model.nodes[source]);
            let is_joined = sources.len() > 1 || known.clone().any(|source| source.is_joined);
            let mut upstream: Vec<_> =
                known.flat_map(|source| &source.upstream).copied().chain([node]).collect();
            upstream.sort_unstable();
            upstream.dedup();
            let (name, offset) = (declared.name().into(), declared.key.span().start);
            model.nodes.insert(node, Known { name, offset, upstream, is_joined });
        }
        if model.outputs.iter().map(|(_, demand)| demand.tolerance.knees().len()).sum::<usize>() > MAX_KNEES {
            return Err(Mistake::anywhere(format!(
                "the outputs' graphs have over {MAX_KNEES} points in all; give fewer"
            )));
        }
        Ok(model)
    }

    fn add(&mut self, part: Part<'_>, sources: &[Node]) -> Result<Node, Mistake> {
        match part {
            Part::Input(keys) => self.add_input(keys),
            Part::Operator(keys) => {
                let selectivity = keys.selectivity.map_or(1.0, |amount| amount.0);
                Ok(self.network.operator(sources[0], keys.cost.0.as_secs_f64(), selectivity))
            }
            Part::Join(keys) if sources[0] == sources[1] => {
                let cause =
                    "both sides are the same stream; put an operator before one, to tell their drops apart";
                Err(Mistake::at(keys.right.from.span(), cause))
            }
            Part::Join(keys) => {
                let windows = [keys.left.window.0, keys.right.window.0];
                let join = Join::new(keys.cost.0.as_secs_f64(), keys.selectivity.0, windows);
                Ok(self.network.join(sources[0], sources[1], join))
            }
            Part::Output(keys) => {
                if let Some(table) = keys.utility.as_ref().filter(|_| self.nodes[&sources[0]].is_joined) {
                    return Err(Mistake::at(
                        table.span(),
                        "the streams of a join are dropped at random; remove `utility`",
                    ));
                }
                let demand = Demand::new(keys)?;
                let node = self.network.output(sources[0], demand.output());
                self.outputs.push((node, demand));
                Ok(node)
            }
        }
    }

    fn add_input(&mut self, keys: &schema::Input) -> Result<Node, Mistake> {
        if let Some(queued) = keys.queued.as_ref().filter(|_| self.melt_time.is_none()) {
            let cause =
                "a standing queue needs a time to melt in; add melt_time = \"10s\" at the top of the file";
            return Err(Mistake::at(queued.span(), cause));
        }
        let (rate, queued) = (keys.rate.0, keys.queued.as_ref().map_or(0.0, |queued| queued.get_ref().0));
        let node = self.network.input_with_queue(rate, queued);
        self.inputs.push(Input { node, rate, queued });
        Ok(node)
    }

    pub(super) fn name(&self, node: Node) -> String {
        self.nodes[&node].name.clone()
    }

    pub(super) fn feeds(&self, source: Node, node: Node) -> bool {
        self.nodes[&node].upstream.binary_search(&source).is_ok()
    }

    pub(super) fn blame(&self, error: ShedError) -> Mistake {
        Mistake { offset: error.node().map(|node| self.nodes[&node].offset), cause: error.to_string() }
    }
}
