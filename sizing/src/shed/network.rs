use super::error::check_amount;
use super::forest::Forest;
use super::{Objective, Output, Plan, RoadMap, ShedError};

/// An input, operator, join or output of one [`Network`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(pub(super) usize);

/// A join of two streams, each of which keeps a window of its latest messages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Join {
    cost: f64,
    selectivity: f64,
    windows: [f64; 2],
}

impl Join {
    /// A message from either side costs `cost`, and matches the share `selectivity` of the other side's
    /// window. `windows` counts the messages held for the left side and for the right.
    pub fn new(cost: f64, selectivity: f64, windows: [f64; 2]) -> Self {
        Self { cost, selectivity, windows }
    }
}

/// The paths that messages take, and the work done on the way.
///
/// Building never fails: a figure out of range is reported by [`plan`](Self::plan).
#[derive(Clone, Debug, Default)]
pub struct Network {
    /// A stage comes after its sources, so there are no cycles.
    pub(super) stages: Vec<Stage>,
    pub(super) drop_cost: f64,
    melt_rate: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Stage {
    pub(super) kind: Kind,
    pub(super) cost: f64,
    pub(super) selectivity: f64,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Input {
        rate: f64,
        queued: f64,
    },
    Operator(usize),
    /// A count window stays full however much is shed, so each side of a join is a plain operator.
    Side {
        from: usize,
        join: usize,
    },
    Join([usize; 2], Join),
    Output(usize, Output),
}

impl Stage {
    pub(super) fn sources(&self) -> &[usize] {
        match &self.kind {
            Kind::Input { .. } => &[],
            Kind::Operator(from) | Kind::Side { from, .. } | Kind::Output(from, _) => {
                std::slice::from_ref(from)
            }
            Kind::Join(sides, _) => sides,
        }
    }

    pub(super) fn output(&self) -> Option<&Output> {
        if let Kind::Output(_, output) = &self.kind { Some(output) } else { None }
    }
}

impl Network {
    /// A network with no nodes, in which dropping is free.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a source of `rate` messages a second.
    pub fn input(&mut self, rate: f64) -> Node {
        self.input_with_queue(rate, 0.0)
    }

    /// Adds a step that spends `cost` on each message of `from`, and passes on `selectivity` messages for it.
    ///
    /// Work that leads to no output is never shed.
    pub fn operator(&mut self, from: Node, cost: f64, selectivity: f64) -> Node {
        self.add(Kind::Operator(from.0), cost, selectivity)
    }

    /// Adds a join. Only [`Objective::Throughput`] can plan it, and places no drop below it.
    pub fn join(&mut self, left: Node, right: Node, join: Join) -> Node {
        let first = self.stages.len();
        for (from, other_window) in [(left.0, join.windows[1]), (right.0, join.windows[0])] {
            self.add(Kind::Side { from, join: first + 2 }, join.cost, join.selectivity * other_window);
        }
        self.add(Kind::Join([first, first + 1], join), 0.0, 1.0)
    }

    /// Adds a receiver of the messages of `from`.
    pub fn output(&mut self, from: Node, output: Output) -> Node {
        self.add(Kind::Output(from.0, output), 0.0, 1.0)
    }

    /// Sets what a drop spends on each message that reaches it. One that would save no more is not placed.
    ///
    /// With a cost, planning searches for the drops worth placing, which takes far longer. For several
    /// budgets, make one [`road_map`](Self::road_map).
    pub fn set_drop_cost(&mut self, cost: f64) {
        self.drop_cost = cost;
    }

    /// Adds a source of `rate` messages a second, with a standing queue of `queued` more.
    ///
    /// Those count as arrivals at the [melt rate](Self::set_melt_rate), and are shed like them.
    pub fn input_with_queue(&mut self, rate: f64, queued: f64) -> Node {
        self.add(Kind::Input { rate, queued }, 0.0, 1.0)
    }

    /// Sets the share of every standing queue to work off each second; 0 unless set.
    pub fn set_melt_rate(&mut self, per_second: f64) {
        self.melt_rate = per_second;
    }

    /// The work that each second brings when nothing is dropped.
    pub fn load(&self) -> f64 {
        self.arrivals().iter().zip(&self.stages).fold(0.0, |load, (rate, stage)| load + rate * stage.cost)
    }

    /// The best plan whose load is within `budget`, or else the one that sheds all it can.
    ///
    /// An output whose messages cost nothing, or that has none, is never shed, unless that spares the cost of
    /// a drop.
    pub fn plan(&self, objective: Objective, budget: f64) -> Result<Plan, ShedError> {
        let forest = Forest::new(self, objective)?;
        if budget > 0.0 && forest.load <= budget {
            return Ok(Plan::unshed(&forest));
        }
        RoadMap::new(forest).plan(budget)
    }

    /// The plans for all budgets.
    pub fn road_map(&self, objective: Objective) -> Result<RoadMap<'_>, ShedError> {
        Forest::new(self, objective).map(RoadMap::new)
    }

    fn add(&mut self, kind: Kind, cost: f64, selectivity: f64) -> Node {
        self.stages.push(Stage { kind, cost, selectivity });
        Node(self.stages.len() - 1)
    }

    /// The messages that enter each stage a second, unshed.
    pub(super) fn arrivals(&self) -> Vec<f64> {
        let mut leaving = vec![0.0; self.stages.len()];
        let arrive = |(index, stage): (usize, &Stage)| {
            let rate = match stage.kind {
                Kind::Input { rate, queued } => rate + queued * self.melt_rate,
                _ => stage.sources().iter().filter_map(|&source| leaving.get(source)).sum(),
            };
            leaving[index] = rate * stage.selectivity;
            rate
        };
        self.stages.iter().enumerate().map(arrive).collect()
    }

    /// The node that the caller knows a stage by.
    pub(super) fn node(&self, index: usize) -> Node {
        if let Kind::Side { join, .. } = self.stages[index].kind { Node(join) } else { Node(index) }
    }

    pub(super) fn check(&self, objective: Objective) -> Result<(), ShedError> {
        check_amount(None, "drop cost", self.drop_cost)?;
        check_amount(None, "melt rate", self.melt_rate)?;
        for (index, stage) in self.stages.iter().enumerate() {
            let node = self.node(index);
            if !stage.sources().iter().all(|&source| source < index && self.stages[source].output().is_none())
            {
                return Err(ShedError::Source(node));
            }
            let check = |parameter, value| check_amount(Some(node), parameter, value);
            check("cost", stage.cost)?;
            match &stage.kind {
                Kind::Input { rate, queued } => check("rate", *rate).and(check("queue length", *queued))?,
                Kind::Operator(_) => check("selectivity", stage.selectivity)?,
                Kind::Side { .. } => {}
                Kind::Join(..) if objective != Objective::Throughput => {
                    return Err(ShedError::JoinNeedsThroughput(node));
                }
                Kind::Join(_, join) => {
                    check("selectivity", join.selectivity)?;
                    join.windows.iter().try_for_each(|&window| check("window", window))?;
                }
                Kind::Output(_, output) => output.check(Some(node))?,
            }
        }
        Ok(())
    }
}
