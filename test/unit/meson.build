# SPDX-License-Identifier: BSD-3-Clause

test('crc', executable('test_crc', 'test_crc.c',
	dependencies: [ferrule_internal_dep, cmocka_dep, pcap_dep],
), suite: 'unit')

test('perf-tools', executable('test_perf_tools', 'test_perf_tools.c',
	'../../app/perf/histogram.c',
	'../../app/perf/pattern.c',
	dependencies: [app_common_dep, cmocka_dep],
), suite: 'unit')
