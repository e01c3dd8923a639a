systemdunitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d
configdir = $(sysconfdir)/pulsard

EXTRA_DIST += packaging/pulsard.service.in packaging/pulsard.sysusers packaging/pulsard.conf

# The unit is written at installation, when the prefix is final. A configuration is never overwritten.
install-service:
	$(MKDIR_P) '$(DESTDIR)$(systemdunitdir)' '$(DESTDIR)$(sysusersdir)' '$(DESTDIR)$(configdir)'
	$(SED) 's|@bindir[@]|$(bindir)|g' $(srcdir)/packaging/pulsard.service.in \
		>'$(DESTDIR)$(systemdunitdir)/pulsard.service'
	chmod 644 '$(DESTDIR)$(systemdunitdir)/pulsard.service'
	$(INSTALL_DATA) $(srcdir)/packaging/pulsard.sysusers '$(DESTDIR)$(sysusersdir)/pulsard.conf'
	test -e '$(DESTDIR)$(configdir)/pulsard.conf' || \
		$(INSTALL_DATA) $(srcdir)/packaging/pulsard.conf '$(DESTDIR)$(configdir)/pulsard.conf'

uninstall-service:
	rm -f '$(DESTDIR)$(systemdunitdir)/pulsard.service' '$(DESTDIR)$(sysusersdir)/pulsard.conf'
	if cmp -s $(srcdir)/packaging/pulsard.conf '$(DESTDIR)$(configdir)/pulsard.conf'; then \
		rm '$(DESTDIR)$(configdir)/pulsard.conf'; fi

install-data-local: install-service
uninstall-local: uninstall-service

.PHONY: install-service uninstall-service
