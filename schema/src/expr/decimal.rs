//! The exact value of a number, or of a text that spells one.

use std::cmp::Ordering;

use minijinja::Value;

/// `sign` × 0.`digits` × 10^`exponent`. Each value has one form: the digits neither start nor end with 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Decimal {
    sign: i8,
    exponent: i64,
    digits: String,
}

impl Decimal {
    /// Reads an optional sign, digits with an optional point, and an optional exponent.
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, rest) = split_digits(unsigned);
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let power: i32 = if rest.is_empty() { 0 } else { rest.strip_prefix(['e', 'E'])?.parse().ok()? };
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let all = [whole, fraction].concat();
        let significant = all.trim_start_matches('0');
        if significant.is_empty() {
            return Some(Self::default());
        }
        Some(Self {
            sign: if text.starts_with('-') { -1 } else { 1 },
            exponent: i64::from(power) + significant.len() as i64 - fraction.len() as i64,
            digits: significant.trim_end_matches('0').into(),
        })
    }

    /// A float stands for the digits that it prints as, so that 0.1 is a tenth. NaN has no value.
    pub fn from_float(float: f64) -> Option<Self> {
        if float.is_infinite() {
            return Some(Self { sign: float.signum() as i8, exponent: i64::MAX, digits: "1".into() });
        }
        Self::parse(&format!("{float:e}"))
    }

    pub fn is_whole(&self) -> bool {
        self.digits.len() as i64 <= self.exponent
    }

    /// The integer or the float that has just this value, if there is one.
    pub fn to_number(&self) -> Option<Value> {
        if self.is_whole() {
            return self.truncated().map(Value::from);
        }
        let size: f64 = format!("0.{}e{}", self.digits, self.exponent).parse().ok()?;
        let float = size * f64::from(self.sign);
        (Self::from_float(float).as_ref() == Some(self)).then(|| float.into())
    }

    /// Without its fraction, if that fits.
    pub fn truncated(&self) -> Option<i128> {
        let mut digits = self.digits.bytes().map(|digit| i128::from(digit - b'0'));
        (0..self.exponent).try_fold(0_i128, |sum, _| {
            sum.checked_mul(10)?.checked_add(digits.next().unwrap_or(0) * i128::from(self.sign))
        })
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        self.sign.cmp(&other.sign).then_with(|| {
            let size = (self.exponent, &self.digits).cmp(&(other.exponent, &other.digits));
            if self.sign < 0 { size.reverse() } else { size }
        })
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
