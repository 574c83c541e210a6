use std::fmt::{self, Formatter};

/// Writes a title, and lines indented below it.
pub(crate) fn section(
    out: &mut Formatter<'_>,
    title: &str,
    lines: impl IntoIterator<Item = String>,
) -> fmt::Result {
    writeln!(out, "{title}")?;
    lines.into_iter().try_for_each(|line| writeln!(out, "  {}", line.trim_end()))
}
