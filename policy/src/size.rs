use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const UNITS: [(&str, u64); 5] =
    [("TiB", 1 << 40), ("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10), ("B", 1)];

/// A number of bytes. `8GiB`, `8G` and `8 gb` are all 8 × 2³⁰, as they are to Docker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(u64);

impl Size {
    pub const fn from_bytes(bytes: u64) -> Self {
        Self(bytes)
    }

    pub const fn bytes(self) -> u64 {
        self.0
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("`{text:.40}` is not a size; write it like \"512MiB\" or \"8GiB\"");
        let plain = text.trim().to_ascii_lowercase().replace('_', "");
        let (number, unit) = plain.split_at(plain.find(|c: char| c.is_alphabetic()).unwrap_or(plain.len()));
        let factor: u64 = match unit {
            "" | "b" | "bytes" => 1,
            "k" | "kb" | "ki" | "kib" => 1 << 10,
            "m" | "mb" | "mi" | "mib" => 1 << 20,
            "g" | "gb" | "gi" | "gib" => 1 << 30,
            "t" | "tb" | "ti" | "tib" => 1 << 40,
            _ => return Err(invalid()),
        };
        let bytes = number.trim().parse::<f64>().map_err(|_| invalid())? * factor as f64;
        // Up to here a float holds every whole number, and callers can add sizes without overflow.
        if !(0.0..=(1u64 << 53) as f64).contains(&bytes) {
            return Err(invalid());
        }
        Ok(Self(bytes as u64))
    }
}

/// Exact, in the largest unit that divides it.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let divides = |(_, factor): &(&str, u64)| self.0 >= *factor && self.0.is_multiple_of(*factor);
        let (unit, factor) = UNITS.into_iter().find(divides).unwrap_or(("B", 1));
        write!(f, "{}{unit}", self.0 / factor)
    }
}

impl Serialize for Size {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextOrBytes;

        impl de::Visitor<'_> for TextOrBytes {
            type Value = Size;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a size such as \"8GiB\", or a number of bytes")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Size, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_i64<E: de::Error>(self, bytes: i64) -> Result<Size, E> {
                self.visit_str(&bytes.to_string())
            }

            fn visit_u64<E: de::Error>(self, bytes: u64) -> Result<Size, E> {
                self.visit_str(&bytes.to_string())
            }
        }

        deserializer.deserialize_any(TextOrBytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_is_the_same_size() {
        for text in ["8GiB", "8G", "8 gb", " 8Gi\n", "8192 MB", "8589934592", "8.0g"] {
            assert_eq!(text.parse(), Ok(Size(8 << 30)), "{text}");
        }
        assert_eq!("1.5G".parse::<Size>().unwrap().to_string(), "1536MiB");
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "GiB", "-1G", "8 gigs", "1e9", "nan", "inf", "99999999T", "8G8", "８G"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn display_loses_nothing() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let size = Size(random.u64(0..1 << 20) << random.u32(0..32));
            assert_eq!(size.to_string().parse(), Ok(size));
        }
    }
}
