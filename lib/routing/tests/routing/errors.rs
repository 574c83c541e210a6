use mq_routing::{Route, Selector};

#[test]
fn a_mistake_is_refused_with_its_position_and_its_fix() {
    for (text, position, words) in [
        ("", 1, "expected a name or a value, found the end"),
        ("speed >", 8, "found the end"),
        ("speed == 3", 7, "write = for equality"),
        ("a = 1 && b = 2", 7, "write AND"),
        ("plate = \"X\"", 9, "write 'X' for text"),
        ("1 + 2", 1, "expected a condition, but `1 + 2` is a number"),
        ("a = 1 AND 'x'", 11, "expected a condition"),
        ("plate = 'X", 9, "close it with '"),
        ("plate = 'X''", 9, "close it with '"),
        ("\"plate = 1", 1, "close it with \""),
        ("名字 = '京' lane", 10, "join conditions with AND or OR"),
        ("(a = 1", 7, "close every `(`"),
        ("a = 1)", 6, "closes nothing"),
        ("1 < a < 3", 7, "use BETWEEN"),
        ("a = NULL", 5, "write IS NULL"),
        ("a IS 5", 6, "expected NULL"),
        ("a NOT NULL", 7, "IS NOT NULL"),
        ("a IN ()", 7, "expected a constant"),
        ("a IN (1 2)", 9, "expected `,` or `)`"),
        ("a IN (\"X\")", 7, "plate IN ('A', 'B')"),
        ("a IN [1]", 6, "in parentheses"),
        ("a BETWEEN 1, 2", 12, "expected AND"),
        ("a LIKE b", 8, "single quotes"),
        ("a LIKE 'x' ESCAPE 'ab'", 19, "one character"),
        ("a LIKE 'x!' ESCAPE '!'", 8, "double it"),
        (&format!("a LIKE '%{}%'", "_".repeat(65)), 8, "over 64 bytes"),
        ("priority LIKE '1'", 1, "expected text"),
        ("a > 12km", 5, "`12km` is not a number"),
        ("a = 9223372036854775808", 5, "64 bits"),
        ("a = 1e999", 5, "too large"),
        ("a < TRUE", 5, "no order"),
        ("a + 'x' = 1", 5, "expected a number"),
        ("upper(a) = 'X'", 6, "no functions"),
        ("escape = 1", 1, "double quotes"),
        ("content-type = 'json'", 16, "as in \"content-type\""),
        ("priority = 'high'", 12, "write \"priority\" for the attribute"),
        ("id = 17", 6, "write \"id\" for the attribute"),
        ("a = \x1b[2J", 5, r"`\u{1b}` means nothing"),
    ] {
        let error = Selector::parse(text).expect_err(text);
        assert_eq!(error.position(), position, "{text}: {error}");
        assert!(error.to_string().contains(words), "{text}: {error}");
    }
}

#[test]
fn nesting_is_refused_where_it_passes_the_limit() {
    for (open, close) in [("(", ")"), ("NOT ", ""), ("-", "")] {
        let nested = |depth| Selector::parse(&format!("{}a = 1{}", open.repeat(depth), close.repeat(depth)));
        assert!(nested(32).is_ok());
        for depth in [33, 2000] {
            let error = nested(depth).unwrap_err();
            assert_eq!(error.position(), 32 * open.len() + 1);
            assert!(error.to_string().contains("nested more than 32 deep"));
        }
    }
}

#[test]
fn length_is_refused_where_it_passes_the_limit() {
    assert!(Selector::parse(&"a".repeat(8192)).is_ok());
    assert_eq!(Selector::parse(&"a".repeat(8193)).unwrap_err().position(), 8193);
    assert_eq!(Selector::parse(&"京".repeat(3000)).unwrap_err().position(), 2731);
}

#[test]
fn a_route_error_says_which_half_is_wrong() {
    let error = |filter, selector| Route::parse(filter, selector).unwrap_err().to_string();
    assert!(error("a+", "").starts_with("bad topic filter: + stands for a whole level"));
    assert_eq!(
        error("a", "speed == 3"),
        "bad selector at character 7: `==` means nothing in a selector; write = for equality"
    );
}

#[test]
fn any_text_gives_a_route_or_a_short_printable_error() {
    let long = format!("'\n{}'", "x".repeat(500));
    let words = "a id priority 1 . e 2.5 ' \" 'x' '' \"b\" ( ) , + - * / = < > ! # % AND OR NOT IN IS NULL LIKE \
                 ESCAPE BETWEEN TRUE é 京 \0 \x1b";
    let pieces: Vec<&str> = words.split(' ').chain([&*long, "\u{a0}"]).collect();
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..100_000 {
        let mut text = String::new();
        for _ in 0..rng.usize(..8) {
            text += pieces[rng.usize(..pieces.len())];
            text.extend([Some(' '), Some(' '), None, rng.bool().then(|| rng.char(..))][rng.usize(..4)]);
        }
        let _ = Route::parse(&text, "");
        if let Err(error) = Selector::parse(&text) {
            let said = error.to_string();
            assert!((1..=text.chars().count() + 1).contains(&error.position()), "{text:?}");
            assert!(said.len() < 500 && !said.contains(char::is_control), "{said:?}");
        }
    }
}
