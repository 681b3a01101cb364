#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| chatsnap_fuzz::entries(data));
