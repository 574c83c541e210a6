//! The patterns of `LIKE`.

// Neither byte occurs in UTF-8, so literal text needs no escaping beside them.
const ANY_RUN: u8 = 0xff;
const ANY_CHAR: u8 = 0xfe;

/// A piece with `_` between two `%` is tried at every place of the text, so it may be no longer than this.
const MAX_SEARCHED_BYTES: usize = 64;

/// A pattern's UTF-8, with its wildcards marked and its escapes resolved.
#[derive(Clone, Debug)]
pub(crate) struct Pattern(Box<[u8]>);

impl Pattern {
    /// `None` if `escape` comes before anything but `%`, `_` or itself.
    pub(super) fn new(text: &str, escape: Option<char>) -> Option<Self> {
        let mut bytes = Vec::with_capacity(text.len());
        let mut chars = text.chars();
        while let Some(char) = chars.next() {
            let literal = match char {
                _ if Some(char) == escape => chars.next().filter(|next| ['%', '_', char].contains(next))?,
                '%' | '_' => {
                    bytes.push(if char == '%' { ANY_RUN } else { ANY_CHAR });
                    continue;
                }
                _ => char,
            };
            bytes.extend(literal.encode_utf8(&mut [0; 4]).bytes());
        }
        Some(Self(bytes.into()))
    }

    pub(super) fn is_slow(&self) -> bool {
        let mut between = self.0.split(|&byte| byte == ANY_RUN);
        let _ends = (between.next(), between.next_back());
        between.any(|piece| piece.len() > MAX_SEARCHED_BYTES && piece.contains(&ANY_CHAR))
    }

    /// Takes each piece between two `%` at its first place. That leaves the most text for the
    /// others, so no choice is ever revisited.
    pub(super) fn matches(&self, text: &str) -> bool {
        let mut pieces = self.0.split(|&byte| byte == ANY_RUN);
        let Some(rest) = pieces.next().and_then(|first| after_prefix(text, first)) else { return false };
        let Some(last) = pieces.next_back() else { return rest.is_empty() };
        before_suffix(rest, last).and_then(|middle| pieces.try_fold(middle, after_first)).is_some()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.0.len()
    }
}

fn after_prefix<'a>(text: &'a str, piece: &[u8]) -> Option<&'a str> {
    let mut at = 0;
    for &wanted in piece {
        let found = *text.as_bytes().get(at)?;
        at = match wanted {
            ANY_CHAR => text.ceil_char_boundary(at + 1),
            _ if wanted == found => at + 1,
            _ => return None,
        };
    }
    text.get(at..)
}

fn before_suffix<'a>(text: &'a str, piece: &[u8]) -> Option<&'a str> {
    let mut end = text.len();
    for &wanted in piece.iter().rev() {
        let last = end.checked_sub(1)?;
        end = match wanted {
            ANY_CHAR => text.floor_char_boundary(last),
            _ if wanted == text.as_bytes()[last] => last,
            _ => return None,
        };
    }
    text.get(..end)
}

fn after_first<'a>(text: &'a str, piece: &[u8]) -> Option<&'a str> {
    match str::from_utf8(piece) {
        // Without `_` the piece is plain text, for which the search takes linear time.
        Ok(literal) => text.split_once(literal).map(|(_, rest)| rest),
        Err(_) => text.char_indices().find_map(|(at, _)| after_prefix(&text[at..], piece)),
    }
}
