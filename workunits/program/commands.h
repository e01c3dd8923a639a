/* The subcommands of pulsard-search. Each gets the words after its name, and returns the exit code. */
#pragma once

int bench_main(const char *const *args);
int bank_main(const char *const *args);
int simulate_main(const char *const *args);
int inspect_main(const char *const *args);
int validate_main(const char *const *args);
int merge_main(const char *const *args);
