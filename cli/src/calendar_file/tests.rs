use super::*;

fn read_as(text: impl AsRef<[u8]>, layout: &Layout) -> String {
    match parse(text.as_ref(), layout, 2026) {
        Ok((days, _)) => Vec::from_iter(days.dates.iter().map(ToString::to_string)).join(" "),
        Err((line, why)) => format!("{line}: {why}"),
    }
}

fn read(text: impl AsRef<[u8]>) -> String {
    read_as(text, &Layout::default())
}

fn ics(events: &[&str]) -> String {
    let events = String::from_iter(events.iter().map(|it| format!("BEGIN:VEVENT\n{it}\nEND:VEVENT\n")));
    let zone = "BEGIN:VTIMEZONE\nBEGIN:STANDARD\nDTSTART:16011028T030000\nEND:STANDARD\nEND:VTIMEZONE\n";
    read(format!("BEGIN:VCALENDAR\n{zone}{events}END:VCALENDAR\n").replace('\n', "\r\n"))
}

#[test]
fn lists_and_tables_give_the_same_dates() {
    for text in [
        "2026-05-01\n2026-12-25\n",
        "\u{feff}# days off\r\n2026-05-01 Labour Day\r\n\r\n2026-12-25 # Christmas",
        "Holidays 2026\n\nName;Date\nLabour Day;01.05.2026\n;\n\"Christmas; first day\";25.12.2026\n",
        "#,date,name\n1,5/1/2026,a\n2,12/25/2026,b\n",
        "date\tname\r2026-05-01T00:00:00\ta\r2026-12-25 00:00:00\tb\r",
        "May 1, 2026\nDecember 25, 2026\n",
        "日期,节日\n2026年5月1日,劳动节\n2026年12月25日,圣诞节\n",
        "20260501\n20261225\n",
    ] {
        assert_eq!(read(text), "2026-05-01 2026-12-25", "{text}");
    }
    assert_eq!(read(b"2026-05-01,F\xeate\n"), "2026-05-01");
    assert_eq!(
        read(Vec::from_iter("\u{feff}2026-05-01\n".encode_utf16().flat_map(u16::to_le_bytes))),
        "2026-05-01"
    );
}

#[test]
fn a_doubtful_table_is_refused_until_a_flag_settles_it() {
    for (text, fault) in [
        ("date\n01/05/2026\n", "2: \"01/05/2026\" can be read in two ways"),
        ("2026-02-30\n2026-05-01\n", "1: \"2026-02-30\" is not a date"),
        ("2026-05-01\n\nEaster\n", "3: \"Easter\" is not a date"),
        ("2026-12-24 to 2026-12-26\n", "1: \"2026-12-24 to 2026-12-26\" is not a date"),
        ("2026-07-04,2026-07-03\n", "1: it has several dates"),
        ("nothing\n", "1: it has no date"),
    ] {
        assert!(read(text).starts_with(fault), "{}", read(text));
    }
    let layout = Layout { column: Some(2), date_format: Some("%d/%m/%y".into()) };
    assert_eq!(read_as("day,observed\n04/07/26,03/07/26\n", &layout), "2026-07-03");
}

#[test]
fn an_event_lasts_until_the_day_before_its_end() {
    let events = [
        "DTSTART;VALUE=DATE:20261224\nDTEND;VALUE=DATE:2026\n 1227\nBEGIN:VALARM\nDURATION:PT15M\nEND:VALARM",
        "DTSTART;TZID=\"(UTC+01:00) Berlin\":20260501T000000\nDTEND;TZID=\"(UTC+01:00) Berlin\":20260502T000000",
        "dtstart:20260101\nduration:P2D",
        "DTSTART:20260214\nDESCRIPTION:Observance\\nHow to hide it",
        "DTSTART:20260301\nSTATUS:CANCELLED",
    ];
    assert_eq!(ics(&events), "2026-01-01 2026-01-02 2026-05-01 2026-12-24 2026-12-25 2026-12-26");
    assert!(
        ics(&["SUMMARY:Party\nDTSTART:20261218T170000Z"]).starts_with("7: `Party` does not last whole days")
    );
    assert!(read("BEGIN:VCALENDAR\nBEGIN:VEVENT\nDTSTART:20260101\n").contains("cut short"));
}

#[test]
fn a_rule_repeats_as_far_as_the_events_that_happen_once() {
    let with = |rule: &str| ics(&[rule, "DTSTART:20271231"]).replace(" 2027-12-31", "");
    assert_eq!(with("DTSTART:20261126\nRRULE:FREQ=YEARLY;BYMONTH=11;BYDAY=4TH"), "2026-11-26 2027-11-25");
    assert_eq!(with("DTSTART:20260525\nRRULE:FREQ=YEARLY;BYMONTH=5;BYDAY=-1MO"), "2026-05-25 2027-05-31");
    assert_eq!(
        with("DTSTART:20260907\nRRULE:FREQ=YEARLY;BYDAY=MO;BYMONTH=9;BYSETPOS=1"),
        "2026-09-07 2027-09-06"
    );
    assert_eq!(with("DTSTART:20250704\nRRULE:FREQ=YEARLY\nEXDATE:20260704"), "2025-07-04 2027-07-04");
    assert_eq!(
        with("DTSTART:20260703\nRRULE:FREQ=WEEKLY;INTERVAL=2;COUNT=3"),
        "2026-07-03 2026-07-17 2026-07-31"
    );
    assert_eq!(
        with("DTSTART:20260131\nRRULE:FREQ=MONTHLY;BYMONTHDAY=-1;UNTIL=20260301"),
        "2026-01-31 2026-02-28"
    );
    assert!(with("DTSTART:20260101\nRRULE:FREQ=YEARLY;BYWEEKNO=1").contains("repeats by BYWEEKNO=1"));
    let moved =
        ["UID:a\nDTSTART:20260704\nRRULE:FREQ=YEARLY", "UID:a\nRECURRENCE-ID:20260704\nDTSTART:20260703"];
    assert_eq!(ics(&moved), "2026-07-03");
}
