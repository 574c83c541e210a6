//! `mq-broker passwd`. A password is never a flag, since other users can see those.

use std::io::{self, BufRead, IsTerminal, Read};
use std::path::PathBuf;

use mq_broker::password_file;
use serde_json::json;

use crate::flags::Sources;
use crate::{Failure, print};

/// More than any password, so that a longer line is refused and not cut.
const MAX_LINE_BYTES: u64 = 4096;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Flags {
    /// The user, whose rights are in the configuration's [users]
    user: String,
    /// The file of passwords [default: the configuration's password_file]
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Take the password away
    #[arg(long)]
    remove: bool,
}

pub(crate) fn run(
    Flags { user, file, remove }: &Flags,
    sources: &Sources,
    json: bool,
) -> Result<(), Failure> {
    let unnamed = Failure::Input("name the file with --file, or give a --config that has password_file");
    let file = match file {
        Some(file) => file.clone(),
        None => sources.read()?.password_file().ok_or(unnamed)?,
    };
    match remove {
        true => password_file::remove(&file, user)?,
        false => password_file::set(&file, user, &ask()?)?,
    }
    let deed = if *remove { "removed" } else { "set" };
    Ok(match json {
        true => print(&json!({ "user": user, "file": file.display().to_string(), "password": deed })),
        false => print(&format!(
            "the password of {user} is {deed} in {}; SIGHUP has a broker take that up",
            file.display()
        )),
    }?)
}

fn ask() -> Result<String, Failure> {
    if !io::stdin().is_terminal() {
        let mut line = String::new();
        let read = io::stdin().lock().take(MAX_LINE_BYTES).read_line(&mut line);
        read.map_err(|_| {
            Failure::Input("standard input is not a line of UTF-8 text; give the password as one")
        })?;
        return Ok(line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned());
    }
    let password = rpassword::prompt_password("Password: ")?;
    let is_same = password == rpassword::prompt_password("Again: ")?;
    is_same.then_some(password).ok_or(Failure::Input("the two differ, and nothing was changed; try again"))
}
