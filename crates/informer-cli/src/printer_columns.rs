//! The columns that a CRD declares for its objects, in `additionalPrinterColumns`.

use informer_http::{ApiResource, Error, ErrorKind, Factory, RawRequest};
use jiff::Timestamp;
use serde_json::value::RawValue;

use crate::cursor::Cursor;
use crate::json::Json;
use crate::jsonpath::{Node, Path};
use crate::text::shorten;

/// The most columns that are taken from one CRD.
const COLUMN_LIMIT: usize = 64;
/// A longer heading is cut.
const HEADING_COLUMNS: usize = 48;

#[derive(Clone)]
pub(crate) struct PrinterColumn {
    pub(crate) heading: String,
    /// `string`, `integer`, `number`, `boolean` or `date`.
    kind: String,
    /// `None` if the path cannot be parsed, or could cost too much. The column is then empty.
    path: Option<Path>,
}

/// Reads the columns from the resource's CRD. A resource that has no CRD has none. Without `wide`
/// it leaves out those with a priority above 0, as kubectl does.
pub(crate) async fn fetch(
    factory: &Factory,
    resource: &ApiResource,
    wide: bool,
) -> Result<Vec<PrinterColumn>, Error> {
    // The group of a CRD must have a dot.
    if !resource.group().contains('.') {
        return Ok(Vec::new());
    }
    let name = resource.to_string();
    let path = ["apis", "apiextensions.k8s.io", "v1", "customresourcedefinitions", &name];
    let body = match factory.raw(RawRequest::new("GET", path)).await {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        body => body?,
    };
    let definition: &RawValue = serde_json::from_slice(&body)
        .map_err(|error| Error::caused_by(ErrorKind::Undecodable, error))?;
    Ok(declared(definition.into(), resource.version(), wide).unwrap_or_default())
}

pub(crate) fn declared(
    definition: Json<'_>,
    version: &str,
    wide: bool,
) -> Option<Vec<PrinterColumn>> {
    let mut versions = definition.get("spec")?.get("versions")?.items();
    let version = versions.find(|it| it.get_str("name").is_some_and(|name| name == version))?;
    let is_shown =
        |column: &Json<'_>| wide || column.get("priority").is_none_or(|it| it.text() == "0");
    let column = |column: Json<'_>| {
        let text = |name| column.get_str(name).unwrap_or_default();
        let path = text("jsonPath");
        let mut cursor = Cursor::new(&path);
        // Unions and descents multiply the results, and this path is not the user's own.
        let is_cheap = path.matches(',').count() <= 4 && path.matches("..").count() <= 1;
        PrinterColumn {
            heading: shorten(&text("name").to_uppercase(), HEADING_COLUMNS),
            kind: text("type").into_owned(),
            path: Path::parse_relaxed(&mut cursor)
                .ok()
                .filter(|_| is_cheap && cursor.peek().is_none()),
        }
    };
    let columns = version.get("additionalPrinterColumns")?.items();
    Some(columns.filter(is_shown).take(COLUMN_LIMIT).map(column).collect())
}

impl PrinterColumn {
    /// The first value that the path finds, if it has the column's type. A date is shown as an age.
    pub(crate) fn cell(&self, object: &Node<'_>, now: Timestamp) -> Option<String> {
        let value = self.path.as_ref()?.find(object).first()?.json();
        let text = value.text();
        match &*self.kind {
            _ if value == Json::NULL => None,
            "string" => Some(value.unquoted().into_owned()),
            "integer" if text.parse::<i64>().is_ok() => Some(text.to_owned()),
            "integer" => Some((text.parse::<f64>().ok()? as i64).to_string()),
            "number" => text.parse::<f64>().is_ok().then(|| text.to_owned()),
            "boolean" => text.parse::<bool>().is_ok().then(|| text.to_owned()),
            "date" => {
                let time = value.as_str()?.parse::<Timestamp>();
                Some(age(time.map_or(i64::MIN, |time| now.as_second() - time.as_second())))
            }
            _ => None,
        }
    }
}

/// An age as kubectl rounds it: the older it is, the less exact.
fn age(seconds: i64) -> String {
    const MINUTE: i64 = 60;
    const HOUR: i64 = 60 * MINUTE;
    const DAY: i64 = 24 * HOUR;
    const YEAR: i64 = 365 * DAY;
    const UNITS: [(i64, char); 5] = [(YEAR, 'y'), (DAY, 'd'), (HOUR, 'h'), (MINUTE, 'm'), (1, 's')];
    // Below each age: the position of its first unit, and whether the next unit is shown too.
    const STEPS: [(i64, usize, bool); 8] = [
        (2 * MINUTE, 4, false),
        (10 * MINUTE, 3, true),
        (3 * HOUR, 3, false),
        (8 * HOUR, 2, true),
        (2 * DAY, 2, false),
        (8 * DAY, 1, true),
        (2 * YEAR, 1, false),
        (8 * YEAR, 0, true),
    ];
    // One second in the future is allowed for, since clocks differ.
    if seconds < -1 {
        return "<invalid>".to_owned();
    }
    let step = STEPS.into_iter().find(|step| seconds < step.0);
    let (_, position, has_next) = step.unwrap_or((0, 0, false));
    let (size, unit) = UNITS[position];
    let next = has_next.then(|| UNITS[position + 1]).filter(|next| seconds % size >= next.0);
    let next = next.map(|(next_size, unit)| format!("{}{unit}", seconds % size / next_size));
    format!("{}{unit}{}", seconds.max(0) / size, next.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::age;

    #[test]
    fn an_age_is_less_exact_the_older_it_is() {
        let ages =
            [-2, -1, 119, 120, 125, 615, 10_860, 28_860, 176_400, 694_800, 63_158_400, 1 << 29];
        let expected = "<invalid> 0s 119s 2m 2m5s 10m 3h1m 8h 2d1h 8d 2y1d 17y";
        assert_eq!(ages.map(age).join(" "), expected);
    }
}
