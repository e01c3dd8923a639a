boincprojectdir = $(pkgdatadir)/boinc-project
dist_boincproject_SCRIPTS = packaging/boinc-project/pulsard-project packaging/boinc-project/launcher
dist_boincproject_SCRIPTS += packaging/boinc-project/pulsard_assimilate packaging/boinc-project/pulsard_validate
dist_boincproject_DATA = packaging/boinc-project/README.md packaging/boinc-project/daemons.xml
dist_boincproject_DATA += packaging/boinc-project/plan_classes.xml packaging/boinc-project/version.xml
dist_boincproject_DATA += packaging/boinc-project/pulsard_in packaging/boinc-project/pulsard_out
