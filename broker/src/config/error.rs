use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

/// Of each end of a key or a cause, which may repeat the user's text.
const SHOWN_BYTES: usize = 1000;

/// Why a configuration was refused. Its text gives the place, the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    file: Option<PathBuf>,
    line: Option<usize>,
    key: String,
    cause: String,
}

impl ConfigError {
    /// The dotted path of the key at fault, such as `managers.centre.memory`, if one key is.
    pub fn key(&self) -> Option<&str> {
        Some(self.key.as_str()).filter(|key| !matches!(*key, "" | "."))
    }

    pub(crate) fn at(key: impl Into<String>, cause: impl Display) -> Self {
        Self { file: None, line: None, key: key.into(), cause: cause.to_string() }
    }

    /// Moves the error into the table of this name.
    pub(crate) fn within(self, table: &str) -> Self {
        let key = self.key().map_or_else(|| table.to_owned(), |key| format!("{table}.{key}"));
        Self { key, ..self }
    }

    pub(crate) fn on_line(self, line: Option<usize>) -> Self {
        Self { line, ..self }
    }

    /// Names the file, unless one is named already.
    pub(crate) fn in_file(self, file: &Path) -> Self {
        Self { file: self.file.or_else(|| Some(file.to_owned())), ..self }
    }
}

impl Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.file.as_ref().map(|file| file.display().to_string());
        let line = self.line.map(|line| format!("line {line}"));
        let parts = [file.as_deref(), line.as_deref(), self.key(), Some(&self.cause)];
        let parts: Vec<_> = parts.into_iter().flatten().map(shortened).collect();
        // Keys are the user's text, and must not steer a terminal.
        parts.join(": ").chars().try_for_each(|c| match c.is_control() {
            true => write!(f, "{}", c.escape_default()),
            false => write!(f, "{c}"),
        })
    }
}

/// Leaves out the middle of a long text. The fix is at its end.
fn shortened(text: &str) -> String {
    if text.len() <= 2 * SHOWN_BYTES {
        return text.to_owned();
    }
    let (start, end) =
        (text.floor_char_boundary(SHOWN_BYTES), text.ceil_char_boundary(text.len() - SHOWN_BYTES));
    format!("{}…{}", &text[..start], &text[end..])
}

impl std::error::Error for ConfigError {}
