//! How a launcher that has its own JDBC drivers gets at a data source.

use super::Context;
use crate::report::Kind;
use crate::sources::Source;
use crate::template::{Shape, Template, lookup};

/// The URL, the user and the password, each from a secret of its own.
pub(super) fn of(context: &mut Context, source: &Source) -> Result<[Template; 3], String> {
    let secret =
        context.facts.catalog.secrets.get(source).ok_or("it names no data source, or one without a type")?;
    secret.remark.iter().for_each(|remark| context.differs(remark));
    Ok([("url", "`jdbc:` URL"), ("user", "user"), ("password", "password")].map(|(part, what)| {
        let name = format!("{}-{part}", secret.name);
        let advice = format!("store the {what} of data source {} with `porpoise secret set`", source.id);
        context.notes().supply(Kind::Secret, &name, advice);
        Template::expression(format!("secrets{}", lookup(&name)), Shape::Unknown)
    }))
}
