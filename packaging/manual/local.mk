# The man pages' lists come from the programs' own --help and from the table of settings, so they cannot drift.
manual_pages = docs/man/pulsard.1 docs/man/pulsard-search.1 docs/man/pulsard.conf.5
completiondir = $(datadir)/bash-completion/completions

nodist_man_MANS = $(manual_pages)
nodist_completion_DATA = packaging/manual/pulsard packaging/manual/pulsard-search
EXTRA_DIST += packaging/manual/fill packaging/manual/help.awk packaging/manual/completion.bash
CLEANFILES += $(manual_pages) $(nodist_completion_DATA)

noinst_PROGRAMS += packaging/manual/settings
packaging_manual_settings_SOURCES = packaging/manual/settings.c
packaging_manual_settings_LDADD = $(CLIENT_LDADD)

manual_sources = pulsard$(EXEEXT) pulsard-search$(EXEEXT) packaging/manual/settings$(EXEEXT) \
	packaging/manual/fill packaging/manual/help.awk
manual_fill = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(srcdir)/packaging/manual/fill $(VERSION) <$< >$@.tmp && mv $@.tmp $@

$(manual_pages): %: $(srcdir)/%.in $(manual_sources)
	$(manual_fill)
$(nodist_completion_DATA): $(srcdir)/packaging/manual/completion.bash $(manual_sources)
	$(manual_fill)
