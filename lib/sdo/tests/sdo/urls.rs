//! None of these connects.

use mq_sdo::store::{self, MySqlStore, StoreError};

#[test]
fn a_bad_url_is_refused_without_being_quoted() {
    for url in [
        "mysql://mq:secret@127.0.0.1",
        "mysql://mq:secret@127.0.0.1:port/mq",
        "mysql://mq:12/secret@127.0.0.1/mq",
        "mysql://mq:12?secret@127.0.0.1/mq",
        "mysql://mq:12#secret@127.0.0.1/mq",
        "mysql://mq@127.0.0.1/mq?secret=1",
        "mysql://mq@127.0.0.1/mq?require_ssl=secret",
        "postgres://mq:secret@127.0.0.1/mq",
    ] {
        let Err(error @ StoreError::Invalid(_)) = store::at(url) else { panic!("{url} was accepted") };
        assert!(!format!("{error} {error:?}").contains("secret"), "{error}");
    }
}

#[test]
fn table_names_are_checked() {
    let with_table = |table: &str| MySqlStore::new(&format!("mariadb://mq@127.0.0.1/mq?table={table}"));
    for table in ["", "a b", "a`b", "a'b", "a.b", "a%60", "é", &"t".repeat(65)] {
        assert!(matches!(with_table(table), Err(StoreError::Invalid(_))), "{table}");
    }
    with_table("Fleet_2&require_ssl=true").unwrap();
}

#[test]
fn a_store_is_shown_without_its_password() {
    let shown =
        format!("{:?}", MySqlStore::new("mysql://mq:secret@127.0.0.1:7/fleet?table=vehicles").unwrap());
    assert!(shown.contains("fleet.vehicles at 127.0.0.1:7") && !shown.contains("secret"), "{shown}");
}
