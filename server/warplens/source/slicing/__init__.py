"""Cut preprocessed C++ down to what one kernel needs. It goes by names, so it can be wrong: no pass rests on it."""
