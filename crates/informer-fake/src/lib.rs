//! Test informers with no socket and no sleep.
