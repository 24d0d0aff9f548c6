# SPDX-License-Identifier: BSD-3-Clause

lib_sources += files(
	'address.c',
	'ip.c',
	'ipv4.c',
	'ipv6.c',
	'neighbour.c',
	'net.c',
	'route.c',
	'solicit.c',
)
