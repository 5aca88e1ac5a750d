use std::time::Duration;

use porpoise_schema::name::{self, NameError};
use porpoise_schema::units::{UnitError, format_duration, format_size, parse_duration, parse_size};

#[test]
fn a_name_may_be_in_any_script_but_never_a_path() {
    for legal in ["每日 销售", "a.b", "v1..2", "a]", "$(x) `y`", &"x".repeat(name::MAX_BYTES)] {
        assert_eq!(name::check(legal).as_deref(), Ok(legal));
    }
    assert_eq!(name::check("e\u{301}").as_deref(), Ok("é"));
    for (illegal, error) in [
        ("", NameError::Empty),
        ("  ", NameError::Empty),
        (".", NameError::Dots),
        ("..", NameError::Dots),
        ("../a", NameError::Character('/')),
        ("a[0]", NameError::Character('[')),
        ("a\nb", NameError::Character('\n')),
        (&"x".repeat(name::MAX_BYTES + 1), NameError::TooLong),
    ] {
        assert_eq!(name::check(illegal), Err(error));
    }
}

#[test]
fn durations_need_a_unit_and_have_a_ceiling() {
    let legal = [
        ("0", 0),
        ("250ms", 250),
        ("1.5s", 1500),
        ("10 m", 600_000),
        ("1h30m", 5_400_000),
        ("3650d", 315_360_000_000),
    ];
    for (text, millis) in legal {
        assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)));
    }
    for text in ["", "30", "s", "-1s", "1M", "1,5s", "1s1h", "1s1s", "1e3s", "1.2.3s", "1h30"] {
        assert_eq!(parse_duration(text), Err(UnitError::Duration(text.into())));
    }
    for text in ["3650d1ms", "99999999999999999999999999d"] {
        assert_eq!(parse_duration(text), Err(UnitError::TooLong(text.into())));
    }
}

#[test]
fn sizes_are_decimal_or_binary() {
    for (text, bytes) in
        [("0", 0), ("12B", 12), ("1kB", 1000), ("1KB", 1000), ("300 MB", 300_000_000), ("1.5GiB", 3 << 29)]
    {
        assert_eq!(parse_size(text), Ok(bytes));
    }
    for text in ["", "MB", "-1", "1M", "1MB1kB", "99999999999999GB"] {
        assert_eq!(parse_size(text), Err(UnitError::Size(text.into())));
    }
}

#[test]
fn figures_are_written_briefly() {
    let durations = [0, 999, 1000, 1590, 59_999, 60_000, 3_725_000, 86_460_000].map(Duration::from_millis);
    assert_eq!(durations.map(format_duration), ["0s", "999ms", "1s", "1.5s", "59.9s", "1m", "1h2m", "1d"]);
    assert_eq!(
        [0, 1023, 1024, 16 << 20, 3 << 29].map(format_size),
        ["0 B", "1023 B", "1 KiB", "16 MiB", "1.5 GiB"]
    );
}
