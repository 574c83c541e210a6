//! `mq-size completions`: a script that lets a shell complete commands and flags.

use std::fmt::{self, Display, Formatter};

use clap_complete::Shell;

const EXAMPLES: &str = "\
Examples:
  For this bash session:
    source <(mq-size completions bash)

  For good, in zsh (with ~/.zfunc in fpath) or fish:
    mq-size completions zsh > ~/.zfunc/_mq-size
    mq-size completions fish > ~/.config/fish/completions/mq-size.fish";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Flags {
    /// The shell to write for
    #[arg(ignore_case = true)]
    shell: Shell,
}

/// The script. It prints as it is, or as the field `script` of a JSON object.
#[derive(serde::Serialize)]
pub(crate) struct Report {
    script: String,
}

impl Report {
    pub(crate) fn new(flags: &Flags, mut command: clap::Command) -> Self {
        // Written to memory, since the generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(flags.shell, &mut command, "mq-size", &mut script);
        Self { script: String::from_utf8_lossy(&script).into() }
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(&self.script)
    }
}
