boincappdir = $(pkgdatadir)/boinc-app
dist_boincapp_SCRIPTS = packaging/boinc-app/install-search
