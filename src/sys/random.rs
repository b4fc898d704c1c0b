//! Random names and codes.

/// `bytes` random bytes from the kernel, in hex.
pub fn hex(bytes: usize) -> std::io::Result<String> {
    let mut buffer = vec![0; bytes];
    rustix::rand::getrandom(&mut buffer[..], rustix::rand::GetRandomFlags::empty())?;
    Ok(hex::encode(buffer))
}
