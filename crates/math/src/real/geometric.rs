//! Lengths of vectors, without overflow or underflow on the way.

use crate::Real;

#[inline]
pub fn length<T: Real>(vector: &[T]) -> T {
    let (length, scale) = scaled_length::<T>(vector.iter().map(|x| x.to_f64()));
    T::from_f64(length / scale)
}

#[inline]
pub fn distance<T: Real>(from: &[T], to: &[T]) -> T {
    let differences = from.iter().zip(to).map(|(x, y)| x.to_f64() - y.to_f64());
    let (length, scale) = scaled_length::<T>(differences);
    T::from_f64(length / scale)
}

/// In place. A vector of zeros stays as it is, and infinite components count as equally long.
#[inline]
pub fn normalize<T: Real>(vector: &mut [T]) {
    if vector.iter().any(|x| x.to_f64().is_infinite()) {
        for component in vector.iter_mut() {
            let x = component.to_f64();
            *component = T::from_f64(if x.is_infinite() { x.signum() } else { 0.0 * x });
        }
    }
    let (length, scale) = scaled_length::<T>(vector.iter().map(|x| x.to_f64()));
    if length != 0.0 {
        for component in vector {
            // Scaling down comes last, or it would lose the small components.
            *component = T::from_f64(component.to_f64() * scale.max(1.0) / length * scale.min(1.0));
        }
    }
}

/// The length of the vector times a power of two, and that power.
#[inline]
fn scaled_length<T: Real>(components: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    const FAR: f64 = f64::from_bits((1023 + 600) << 52);
    let scale = match components.clone().fold(0.0, |largest, x| x.abs().max(largest)) {
        _ if T::BITS < 64 => 1.0,
        1e140.. => 1.0 / FAR,
        ..1e-140 => FAR,
        _ => 1.0,
    };
    (components.fold(0.0, |sum, x| sum + (x * scale) * (x * scale)).sqrt(), scale)
}
