# SPDX-License-Identifier: BSD-3-Clause

rig_inc = include_directories('.', '..')
rig_dep = declare_dependency(
	link_with: static_library('rig', 'rig.c', '../unit/roce.c',
		include_directories: rig_inc,
		dependencies: [sim_dep, cmocka_dep],
	),
	link_args: '-Wl,--wrap=heap_alloc,--wrap=heap_free',
	include_directories: rig_inc,
	dependencies: [sim_dep, cmocka_dep],
)

foreach name : [
	'bad_packets',
	'exhaustion',
	'goodput',
	'lifetimes',
	'limits',
	'loss_patterns',
	'recovery',
	'regressions',
	'simulator',
]
	test(name.replace('_', '-'), executable('test_' + name, 'test_@0@.c'.format(name),
		dependencies: rig_dep,
	), suite: 'sim')
endforeach

test('chaos', executable('test_chaos',
	'chaos/check.c',
	'chaos/connections.c',
	'chaos/main.c',
	'chaos/memory.c',
	'chaos/post.c',
	'chaos/run.c',
	dependencies: rig_dep,
), suite: 'sim')
