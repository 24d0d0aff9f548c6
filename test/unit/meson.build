# SPDX-License-Identifier: BSD-3-Clause

test('crc', executable('test_crc', 'test_crc.c',
	dependencies: [ferrule_internal_dep, cmocka_dep, pcap_dep],
), suite: 'unit')

test('guards', executable('test_guards', 'test_guards.c',
	dependencies: [ferrule_internal_dep, cmocka_dep],
), suite: 'unit')

test('perf-tools', executable('test_perf_tools', 'test_perf_tools.c',
	'../../app/perf/histogram.c',
	'../../app/perf/io.c',
	'../../app/perf/pattern.c',
	include_directories: include_directories('../../app'),
	dependencies: [support_dep, ferrule_dep, cmocka_dep],
), suite: 'unit')

test('names', executable('test_names', 'test_names.c',
	include_directories: test_inc,
	dependencies: [ferrule_internal_dep, cmocka_dep],
), suite: 'unit')

test('timer', executable('test_timer', 'test_timer.c',
	include_directories: test_inc,
	dependencies: [ferrule_internal_dep, cmocka_dep],
), suite: 'unit')

test('captures', executable('test_captures', 'test_captures.c', roce_codec,
	include_directories: test_inc,
	dependencies: [ferrule_internal_dep, cmocka_dep, pcap_dep],
), suite: 'unit')

test('trains', executable('test_trains', 'test_trains.c', roce_codec,
	include_directories: test_inc,
	dependencies: [ferrule_internal_dep, cmocka_dep],
), suite: 'unit')

# Each group is a file of tests on the two simulated hosts of rig/pair.h.
unit_groups = [
	'arguments',
	'bursts',
	'completion_queues',
	'cq_channels',
	'dma_keys',
	'dpdk_memory',
	'drops',
	'dump_fill',
	'fast_regions',
	'full_cq',
	'headers',
	'idleness',
	'model',
	'operations',
	'other_peers',
	'raw',
	'regions',
	'requester',
	'responder',
	'states',
	'storage',
	'unreliable',
	'unresolved',
	'windows',
	'work_queues',
]
unit_sources = files('main.c')
foreach group : unit_groups
	unit_sources += files('test_' + group + '.c')
endforeach
unit = executable('unit', unit_sources,
	dependencies: [rig_dep, support_dep],
	override_options: ['optimization=1'],
)
foreach group : unit_groups
	test(group, unit, args: group, suite: 'unit')
endforeach

test('tshark', python, args: [pytest_args, files('test_tshark.py')], depends: unit,
	suite: ['unit', 'pytest'],
)

test('key-examples', python, args: [pytest_args, files('test_key_examples.py')],
	depends: key_examples,
	suite: ['unit', 'pytest'],
)
