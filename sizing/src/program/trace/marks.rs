//! Points, commas and spaces in numbers, and the look-alike characters of other keyboards.

use std::borrow::Cow;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

impl DecimalMark {
    /// The only mark with which `text` is a number.
    pub(super) fn shown_by(text: &str) -> Option<Self> {
        match (Self::Point.ungrouped(text), Self::Comma.ungrouped(text)) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }

    /// `text` without the marks between its thousands. `None` unless it is digits, properly grouped.
    pub(super) fn ungrouped(self, text: &str) -> Option<String> {
        let (mark, between) = match self {
            Self::Point => ('.', [',', ' ', '\'']),
            Self::Comma => (',', ['.', ' ', '\'']),
        };
        let (whole, decimals) = text.split_once(mark).unwrap_or((text, ""));
        // One kind only, or `1 001,832` would also be a million.
        let used = between.into_iter().find(|&mark| whole.contains(mark)).unwrap_or(' ');
        let groups: Vec<_> = whole.split(used).collect();
        let is_grouped = match groups.as_slice() {
            [_] => true,
            [first, rest @ ..] => {
                (1..=3).contains(&first.len()) && *first != "0" && rest.iter().all(|group| group.len() == 3)
            }
            [] => false,
        };
        let is_digits = |text: &&str| text.bytes().all(|byte| byte.is_ascii_digit());
        (is_grouped && groups.iter().chain([&decimals]).all(is_digits))
            .then(|| format!("{}.{decimals}", groups.concat()))
    }
}

/// Whether its one `mark` could equally part decimals or thousands, as in 1,234.
pub(super) fn could_group(text: &str, mark: char) -> bool {
    text.split_once(mark)
        .is_some_and(|(whole, rest)| (1..=3).contains(&whole.len()) && whole != "0" && rest.len() == 3)
}

/// With full-width characters, odd spaces and the minus sign turned to ASCII, and no spaces around it.
pub(super) fn plain(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.trim_ascii().into();
    }
    let ascii = |c: char| match c {
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(c as u32 - 0xfee0).unwrap_or(c),
        '\u{2212}' => '-',
        _ if c.is_whitespace() => ' ',
        _ => c,
    };
    text.trim().chars().map(ascii).collect::<String>().into()
}
