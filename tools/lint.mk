# make lint: every check on the source, tests included. clang-tidy leaves a stamp for each file that passed.

# Each version of these judges differently. Debian 12 and 13 and Ubuntu 24.04 all have this one.
CLANG_FORMAT = clang-format-19
CLANG_TIDY = clang-tidy-19

tracked = $(shell cd $(srcdir) && git ls-files -co --exclude-standard $(1))
with_shebang = $(shell cd $(srcdir) && git grep --untracked -lE '^.!/.*$(1)$$' -- ':!*.md')
TIDY_FILES = $(filter-out $(if $(NVCC_ARCH_FLAGS),,backends/cuda/% tests/%cuda.c tests/%cufft.c), \
	$(call tracked,'*.c'))
PYTHON_FILES = $(sort $(call tracked,'*.py') $(call with_shebang,python3))

tidy/%.ok: $(srcdir)/%.c $(srcdir)/.clang-tidy | $(BUILT_SOURCES)
	@$(MKDIR_P) $(@D)
	@$(CC) -MM -MP -MT $@ -MF $@.d -I. $(AM_CPPFLAGS) $(CUDA_CFLAGS) $(DAEMON_CFLAGS) $<
	@$(CLANG_TIDY) --quiet $< -- -std=c11 -I. $(AM_CPPFLAGS) $(CUDA_CFLAGS) $(DAEMON_CFLAGS) >$@.log 2>&1 || \
		{ cat $@.log; exit 1; }
	@mv $@.log $@
# Any other make could find these half written.
-include $(if $(filter tidy/%,$(MAKECMDGOALS)),$(shell find tidy -name '*.d' 2>/dev/null))

lint-tidy:
	@$(MAKE) $(patsubst %.c,tidy/%.ok,$(TIDY_FILES)) >/dev/stderr
lint-format:
	@cd $(srcdir) && $(CLANG_FORMAT) --dry-run --Werror $(call tracked,'*.c' '*.h' '*.cpp' '*.cu' '*.cl')
lint-layers:
	@cd $(srcdir) && tools/lint-layers
lint-python:
	@cd $(srcdir) && ruff check --no-cache -q $(PYTHON_FILES) && ruff format --no-cache --check -q $(PYTHON_FILES)
	@cd $(srcdir) && for file in $(filter-out tests/%,$(PYTHON_FILES)); do \
		mypy --no-error-summary --cache-dir $(abs_builddir)/tidy/mypy $$file || exit; done
lint-shell:
	@cd $(srcdir) && shellcheck $(call with_shebang,[/ ](ba)?sh)
# Debian's ESLint needs to be shown its modules when Node is not Debian's.
lint-javascript:
	@cd $(srcdir) && NODE_PATH=/usr/share/nodejs eslint --format unix $(call tracked,'*.js')
lint: lint-format lint-layers lint-python lint-shell lint-javascript lint-tidy
	@echo "lint: clang-format, clang-tidy, the check of layers, ruff, mypy, shellcheck and ESLint found nothing"

clean-local:
	rm -rf tidy

.PHONY: lint lint-format lint-layers lint-python lint-shell lint-javascript lint-tidy
