systemdunitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d
udevrulesdir = $(prefix)/lib/udev/rules.d
configdir = $(sysconfdir)/pulsard
grafanadir = $(pkgdatadir)

dist_grafana_DATA = packaging/grafana.json
dist_module_SCRIPTS = packaging/nvidia-nodes
EXTRA_DIST += packaging/pulsard.service.in packaging/pulsard.rules.in packaging/pulsard.sysusers
EXTRA_DIST += packaging/pulsard.conf packaging/Containerfile packaging/debian packaging/portable packaging/release

# Files that name folders are written at installation, when the prefix is final.
install_with_folders = $(SED) -e 's|@bindir[@]|$(bindir)|g' -e 's|@moduledir[@]|$(moduledir)|g' \
	$(srcdir)/packaging/$(1) >'$(DESTDIR)$(2)' && chmod 644 '$(DESTDIR)$(2)'

# A configuration is never overwritten.
install-service:
	$(MKDIR_P) '$(DESTDIR)$(systemdunitdir)' '$(DESTDIR)$(sysusersdir)' '$(DESTDIR)$(udevrulesdir)' \
		'$(DESTDIR)$(configdir)' '$(DESTDIR)$(docdir)'
	$(call install_with_folders,pulsard.service.in,$(systemdunitdir)/pulsard.service)
	$(call install_with_folders,pulsard.rules.in,$(udevrulesdir)/90-pulsard.rules)
	$(INSTALL_DATA) $(srcdir)/packaging/pulsard.sysusers '$(DESTDIR)$(sysusersdir)/pulsard.conf'
	$(INSTALL_DATA) $(srcdir)/NEWS.md $(srcdir)/SECURITY.md $(srcdir)/docs/*.md '$(DESTDIR)$(docdir)'
	test -e '$(DESTDIR)$(configdir)/pulsard.conf' || \
		$(INSTALL_DATA) $(srcdir)/packaging/pulsard.conf '$(DESTDIR)$(configdir)/pulsard.conf'

uninstall-service:
	rm -f '$(DESTDIR)$(systemdunitdir)/pulsard.service' '$(DESTDIR)$(sysusersdir)/pulsard.conf' \
		'$(DESTDIR)$(udevrulesdir)/90-pulsard.rules' '$(DESTDIR)$(docdir)'/*.md
	if cmp -s $(srcdir)/packaging/pulsard.conf '$(DESTDIR)$(configdir)/pulsard.conf'; then \
		rm '$(DESTDIR)$(configdir)/pulsard.conf'; fi

# pulsard-search keeps the BOINC that it was built with, since the layout of BOINC's structures changes while its
# soname stays. It cannot be linked statically: Debian's libboinc_api.a is empty.
install-boinc: pulsard-search
	ldd $< | awk '$$1 ~ /^libboinc/ { print $$1, $$3 }' | while read -r name path; do \
		$(INSTALL_DATA) -D "$$path" '$(DESTDIR)$(moduledir)/bundled/'$$name || exit; done

install-data-local: install-service install-boinc
uninstall-local: uninstall-service
	rm -f '$(DESTDIR)$(moduledir)'/bundled/libboinc*

# The archive runs from anywhere; only its unit expects /opt/pulsard.
portable_name = $(distdir)-linux-$(shell uname -m)
portable: all
	rm -rf portable.tmp
	$(MAKE) $(AM_MAKEFLAGS) >/dev/null install DESTDIR='$(abs_builddir)/portable.tmp' \
		prefix=/opt/pulsard sysconfdir=/opt/pulsard/etc
	mv portable.tmp/opt/pulsard portable.tmp/$(portable_name)
	$(INSTALL_DATA) $(srcdir)/LICENSE $(srcdir)/COPYING $(srcdir)/README.md portable.tmp/$(portable_name)
	$(srcdir)/packaging/portable portable.tmp/$(portable_name)
	tar -C portable.tmp --owner=0 --group=0 --sort=name -czf $(portable_name).tar.gz $(portable_name)
	rm -rf portable.tmp
	@echo "portable: made $(abs_builddir)/$(portable_name).tar.gz"

# The package is built from the source archive, with this build's toolkit.
deb_flags = $(if $(NVCC_ARCH_FLAGS),NVCC=$(NVCC) CUDA_ARCHS="$(CUDA_ARCHS)",--without-cuda)
deb: dist-gzip
	rm -rf deb && $(MKDIR_P) deb/source
	tar -C deb/source --strip-components=1 -xzf $(distdir).tar.gz
	cp -R deb/source/packaging/debian deb/source/debian
	cd deb/source && env -u MAKEFLAGS -u MAKELEVEL CONFIGURE_FLAGS='CC="$(CC)" CXX="$(CXX)" $(deb_flags)' \
		dpkg-buildpackage --build=binary --no-sign
	mv deb/$(PACKAGE)_$(VERSION)_*.deb .

dist-hook:
	find '$(distdir)' -name __pycache__ -prune -exec rm -rf {} +

.PHONY: install-boinc install-service uninstall-service portable deb

include packaging/boinc-app/local.mk
include packaging/boinc-project/local.mk
include packaging/manual/local.mk
