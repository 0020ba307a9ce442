//! Filters mean what a person who types them means.

use crate::support::{Db, Service, encode};

pub const VISITS: &str = "id,at,city\n1,2024-01-01T23:59:59.997,Oslo\n2,2024-01-02T00:00:00,Bergen\n3,2024-01-02T15:30:00,\" Bergen\"\n4,2024-01-03T00:00:00,Bodø\n5,,\n";

pub const WHOLE_DAYS: [(&str, &str); 11] = [
    ("at:eq:2024-01-02", "23"),
    ("at:ne:2024-01-02", "14"),
    ("at:lte:2024-01-02", "123"),
    ("at:lt:2024-01-02", "1"),
    ("at:gt:2024-01-02", "4"),
    ("at:gte:2024-01-02", "234"),
    ("at:lt_or_null:2024-01-02", "15"),
    ("at:in:2024-01-01, 2024-01-03, 2024-01-02T15:30:00", "134"),
    ("at:eq:2024-01-02T00:00:00", "2"),
    ("at:lte:9999-12-31", "1234"),
    ("at:gt:9999-12-31", ""),
];

#[track_caller]
pub fn ids(service: &Service, filter: &str) -> String {
    service.get(&format!("/v1/tables/visits?order=id&filter={}", encode(filter))).file().column("id").concat()
}

fn visits(db: &Db, time_type: &str) -> Service {
    db.run(&format!("DROP TABLE IF EXISTS visits; CREATE TABLE visits (id int, at {time_type}, city nvarchar(20))"));
    let service = db.serve();
    service.load("visits", VISITS.as_bytes()).expect(200);
    service
}

on_each_engine! {
    fn a_date_beside_a_column_with_a_time_means_the_whole_day(db) {
        for time_type in ["datetime", "datetime2(3)", "datetimeoffset(3)"] {
            let service = visits(db, time_type);
            for (filter, expected) in WHOLE_DAYS {
                assert_eq!(ids(&service, filter), expected, "{filter} on {time_type}");
            }
        }
    }

    fn spaces_in_a_list_count_only_inside_quotes(db) {
        let service = visits(db, "datetime");
        assert_eq!(ids(&service, "city:in:Oslo, Bergen"), "12");
        assert_eq!(ids(&service, r#"city:in: Oslo , " Bergen" "#), "13");
    }

    fn like_is_refused_where_the_server_would_match_its_own_spelling(db) {
        let service = visits(db, "datetime");
        service.get("/v1/tables/visits?filter=at:like:2024-01%25").problem(400, "invalid_option", "`like` is for text");
        assert_eq!(ids(&service, "id:like:3%"), "3");
    }
}

#[test]
fn a_long_list_of_days_is_within_sqlites_limit_on_nesting() {
    let db = Db::sqlite();
    let days: Vec<_> = (1025..=2024).map(|year| format!("{year}-01-02")).collect();
    assert_eq!(ids(&visits(&db, "datetime"), &format!("at:in:{}", days.join(","))), "23");
}
