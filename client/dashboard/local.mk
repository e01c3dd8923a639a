client_libclient_a_SOURCES += client/dashboard/pages.c client/dashboard/pages.h

DASHBOARD_JS = client/dashboard/page/api.js client/dashboard/page/cards.js client/dashboard/page/compare.js \
	client/dashboard/page/dom.js client/dashboard/page/format.js client/dashboard/page/main.js \
	client/dashboard/page/manager.js client/dashboard/page/projects.js client/dashboard/page/tasks.js
DASHBOARD_FILES = $(DASHBOARD_JS) client/dashboard/page/icon.svg client/dashboard/page/index.html \
	client/dashboard/page/style.css
EXTRA_DIST += $(DASHBOARD_FILES) client/dashboard/page/.eslintrc.json

# See common/embed.h.
client/dashboard/libclient_a-pages.$(OBJEXT): $(DASHBOARD_FILES)
client/dashboard/libclient_a-pages.$(OBJEXT): private CPPFLAGS += -Wa,-I$(srcdir) \
	-DEMBEDDED_DIGEST=$(shell cat $(addprefix $(srcdir)/,$(DASHBOARD_FILES)) | cksum | tr ' ' 0)
