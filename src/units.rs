use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

/// A duration as a config writes it: `250ms`, `30s`, `7d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Period(pub Duration);

impl Period {
    /// Long enough to mean "forever", short enough that adding it to a clock cannot overflow.
    pub const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

    /// For the few settings where no time at all makes sense.
    pub fn or_zero<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_written(deserializer)
    }

    /// As a script gives it. What is negative or not a number is no time at all.
    pub fn of_millis(millis: f64) -> Self {
        Self(
            Duration::try_from_secs_f64(millis.max(0.0) / 1000.0).unwrap_or(Duration::MAX).min(Self::LONGEST),
        )
    }

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        humantime::parse_duration(text).map(|duration| Self(duration.min(Self::LONGEST))).map_err(|_| {
            format!("`{text}` is not a duration. Write it with a unit, as in 250ms, 30s, 5m or 7d")
        })
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let period = Self::or_zero(deserializer)?;
        if period.0.is_zero() {
            Err(de::Error::custom("a duration must be longer than 0"))
        } else {
            Ok(period)
        }
    }
}

impl JsonSchema for Period {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "examples": ["250ms", "30s", "7d"]})
    }
}

/// A number of bytes as a config writes it: `64MiB`, `10MB`, `4096`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

impl Size {
    pub const fn mebibytes(count: u64) -> Self {
        Self(count << 20)
    }

    pub fn bytes(self) -> usize {
        usize::try_from(self.0).unwrap_or(usize::MAX)
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("`{text}` is not a size. Write it as in 512KiB, 64MiB or 2GiB");
        let number = text.trim_end_matches(char::is_alphabetic);
        let unit: u64 = match text[number.len()..].to_ascii_lowercase().as_str() {
            "" | "b" => 1,
            "kb" => 1_000,
            "mb" => 1_000_000,
            "gb" => 1_000_000_000,
            "tb" => 1_000_000_000_000,
            "kib" => 1 << 10,
            "mib" => 1 << 20,
            "gib" => 1 << 30,
            "tib" => 1 << 40,
            _ => return Err(invalid()),
        };
        let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0).ok_or_else(invalid)?;
        Ok(Self((number * unit as f64) as u64))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
        match units.into_iter().find(|(unit, _)| self.0 >= *unit && self.0.is_multiple_of(*unit)) {
            Some((unit, name)) => write!(f, "{} {name}", self.0 / unit),
            None => write!(f, "{} bytes", self.0),
        }
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_written(deserializer)
    }
}

impl JsonSchema for Size {
    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "integer"], "examples": ["64MiB"]})
    }
}

/// A config may give either as a string or as a bare number.
fn parse_written<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(
    deserializer: D,
) -> Result<T, D::Error> {
    let written = Value::deserialize(deserializer)?;
    written.as_str().map_or_else(|| written.to_string().parse(), str::parse).map_err(de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_read_as_written() {
        assert_eq!("250ms".parse(), Ok(Period(Duration::from_millis(250))));
        assert_eq!("7d".parse(), Ok(Period::seconds(7 * 86_400)));
        assert_eq!("64MiB".parse(), Ok(Size::mebibytes(64)));
        assert_eq!("1.5 kb".parse(), Ok(Size(1_500)));
        assert!("30".parse::<Period>().unwrap_err().contains("with a unit"));
        assert!("-1MiB".parse::<Size>().is_err());
    }
}
