use std::collections::BTreeMap;
use std::time::Duration;

use mq_sizing::shed::{Node, Objective, Plan, RoadMap, ShedError};
use serde::{Serialize, Serializer};

use super::Flags;
use super::charts::Charts;
use super::demand::Demand;
use super::model::Model;
use crate::program::failure::Failure;
use crate::program::source::{self, Mistake, Source};

/// Everything the command has to say. Its fields are the JSON object's, and loads are in servers.
#[derive(Serialize)]
pub(crate) struct Report {
    #[serde(serialize_with = "name")]
    pub(super) objective: Objective,
    pub(super) servers: f64,
    pub(super) headroom: f64,
    pub(super) budget: f64,
    pub(super) load: f64,
    pub(super) feasible: bool,
    pub(super) inputs: Vec<InputLoad>,
    pub(super) plan: Entry,
    pub(super) outputs: Vec<Outcome>,
    pub(super) road_map: Vec<Entry>,
    pub(super) warnings: Vec<String>,
    #[serde(skip)]
    pub(super) melt_time: Option<Duration>,
    #[serde(skip)]
    pub(super) drop_cost: Duration,
    #[serde(skip)]
    pub(super) charts: Charts,
}

#[derive(Serialize)]
pub(super) struct InputLoad {
    pub(super) name: String,
    pub(super) rate: f64,
    pub(super) queued: f64,
    pub(super) coefficient_seconds: f64,
    pub(super) load: f64,
}

/// One plan.
#[derive(Serialize)]
pub(super) struct Entry {
    pub(super) saved: f64,
    pub(super) load: f64,
    pub(super) loss: f64,
    pub(super) relative_error: Option<f64>,
    pub(super) output_rate: f64,
    pub(super) drops: Vec<Sampler>,
    pub(super) delivered: BTreeMap<String, f64>,
}

#[derive(Serialize)]
pub(super) struct Sampler {
    pub(super) after: Option<String>,
    pub(super) before: String,
    pub(super) kept: f64,
}

/// What the chosen plan means for one output.
#[derive(Serialize)]
pub(super) struct Outcome {
    pub(super) name: String,
    pub(super) lossless: bool,
    pub(super) delivered: f64,
    pub(super) utility: f64,
    pub(super) relative_error: Option<f64>,
    pub(super) keeping: Option<String>,
    pub(super) tolerance: Vec<Knee>,
}

#[derive(Serialize)]
pub(super) struct Knee {
    pub(super) delivered: f64,
    pub(super) utility: f64,
}

impl Report {
    /// Also writes the plot, if the flags ask for one.
    pub(crate) fn new(flags: &Flags) -> Result<Self, Failure> {
        let source = Source::read(&flags.file)?;
        let report = Self::parse(&source.text).map_err(|mistake| source.locate(mistake))?;
        if let Some(path) = &flags.plot {
            report.charts.save(path)?;
        }
        Ok(report)
    }

    pub(crate) fn parse(text: &str) -> Result<Self, Mistake> {
        let model = Model::new(&source::parse(text)?)?;
        Self::plan(&model).map_err(|error| model.blame(error))
    }

    fn plan(model: &Model) -> Result<Self, ShedError> {
        let budget = model.servers * model.headroom;
        let road_map = model.network.road_map(model.objective)?;
        let plan = road_map.plan(budget)?;
        let entries: Vec<_> = road_map.entries().collect();
        Ok(Self {
            objective: model.objective,
            servers: model.servers,
            headroom: model.headroom,
            budget,
            load: model.network.load(),
            feasible: plan.is_feasible(),
            inputs: input_loads(model, &road_map),
            plan: Entry::new(model, &plan),
            outputs: model
                .outputs
                .iter()
                .map(|(node, demand)| Outcome::new(model, &plan, *node, demand))
                .collect(),
            road_map: entries.iter().map(|entry| Entry::new(model, entry)).collect(),
            warnings: shared_drops(model, &plan),
            melt_time: model.melt_time,
            drop_cost: model.drop_cost,
            charts: Charts::new(model, &road_map, &entries, &plan)?,
        })
    }
}

fn input_loads(model: &Model, road_map: &RoadMap<'_>) -> Vec<InputLoad> {
    let loads = model.inputs.iter().map(|input| {
        let coefficient_seconds = road_map.load_coefficient(input.node);
        let melting = model.melt_time.map_or(0.0, |time| input.queued / time.as_secs_f64());
        let load = (input.rate + melting) * coefficient_seconds;
        InputLoad {
            name: model.name(input.node),
            rate: input.rate,
            queued: input.queued,
            coefficient_seconds,
            load,
        }
    });
    loads.collect()
}

/// One drop chooses its messages one way, which may not suit all the outputs below it.
fn shared_drops(model: &Model, plan: &Plan) -> Vec<String> {
    let warnings = plan.drops().iter().filter(|(_, kept)| *kept > 0.0).filter_map(|(location, _)| {
        let below = || model.outputs.iter().filter(|(output, _)| model.feeds(location.before, *output));
        let (semantic, _) = below().find(|(_, demand)| demand.semantic.is_some())?;
        let (other, _) = below().find(|(output, _)| output != semantic && plan.delivered(*output) > 0.0)?;
        let [place, semantic, other] = [location.before, *semantic, *other].map(|node| model.name(node));
        Some(format!(
            "the drop at {place} serves both {semantic} and {other}; the figures hold only if the values \
             that {semantic} gives up suit {other} too"
        ))
    });
    warnings.collect()
}

impl Entry {
    fn new(model: &Model, plan: &Plan) -> Self {
        let drops = plan.drops().iter().map(|&(location, kept)| Sampler {
            after: location.after.map(|node| model.name(node)),
            before: model.name(location.before),
            kept,
        });
        Self {
            saved: plan.saved(),
            load: plan.load(),
            loss: plan.loss(),
            relative_error: plan.relative_error(),
            output_rate: plan.output_rate(),
            drops: drops.collect(),
            delivered: model
                .outputs
                .iter()
                .map(|&(node, _)| (model.name(node), plan.delivered(node)))
                .collect(),
        }
    }
}

impl Outcome {
    fn new(model: &Model, plan: &Plan, node: Node, demand: &Demand) -> Self {
        let delivered = plan.delivered(node);
        let error = demand.aggregate.map(|aggregate| aggregate.relative_error(delivered));
        Self {
            name: model.name(node),
            lossless: demand.is_lossless,
            delivered,
            utility: demand.tolerance.utility(delivered),
            relative_error: error.map(|error| if delivered < 1.0 { error } else { 0.0 }),
            keeping: demand.semantic.as_ref().map(|semantic| semantic.keeping(delivered)),
            tolerance: demand
                .tolerance
                .knees()
                .iter()
                .map(|&(delivered, utility)| Knee { delivered, utility })
                .collect(),
        }
    }
}

fn name<S: Serializer>(objective: &Objective, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(objective)
}
