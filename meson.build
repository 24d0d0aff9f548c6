# SPDX-License-Identifier: BSD-3-Clause

project('ferrule', 'c',
	version: '0.1.0',
	license: 'BSD-3-Clause',
	meson_version: '>= 1.0',
	default_options: ['c_std=c11', 'optimization=3', 'debug=true', 'warning_level=2'],
)

cc = meson.get_compiler('c')

add_project_arguments(
	'-D_GNU_SOURCE',
	'-DALLOW_EXPERIMENTAL_API',
	'-DFERRULE_VERSION="@0@"'.format(meson.project_version()),
	cc.get_supported_arguments(
		'-Wformat=2',
		'-Wno-format-nonliteral',
		'-Wno-format-truncation',
		'-Wimplicit-fallthrough',
		'-Wmissing-prototypes',
		'-Wno-missing-field-initializers',
		'-Wold-style-definition',
		'-Wpointer-arith',
		'-Wshadow',
		'-Wstrict-prototypes',
		'-Wundef',
		'-Wvla',
		'-Wwrite-strings',
		# Prefetches for writing take the line from other cores. Older CPUs ignore them.
		'-mprfchw',
	),
	language: 'c',
)
if get_option('fuzz')
	add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

dpdk_dep = dependency('libdpdk', version: '>= 22.11', include_type: 'system')
numa_dep = dependency('numa')
bsd_dep = dependency('libbsd')
isal_dep = dependency('libisal')
# NVMe's CRC-64 came with ISA-L 2.31.
add_project_arguments('-DHAS_CRC64_ROCKSOFT=@0@'.format(
	cc.has_function('crc64_rocksoft_refl', dependencies: isal_dep).to_int()), language: 'c')
# Only its header: the library is loaded at first use.
mnl_dep = dependency('libmnl', version: '>= 1.0.4').partial_dependency(compile_args: true)
threads_dep = dependency('threads')
m_dep = cc.find_library('m')

# A parent project gets the library alone unless it asks for more.
wanted = {}
foreach part : ['apps', 'compat', 'examples', 'tests']
	option = get_option(part)
	wanted += {part: option.enabled() or (option.auto() and not meson.is_subproject())}
endforeach

lib_sources = []
foreach dir : ['base', 'wire', 'mem', 'queue', 'transport', 'net', 'cm', 'link', 'engine', 'kernel',
		'api']
	subdir('lib' / dir)
endforeach
subdir('drivers/ethdev')
subdir('drivers/local')
subdir('drivers/memif')
subdir('drivers/netdev')
subdir('lib')

if wanted['apps'] or wanted['compat'] or wanted['examples'] or wanted['tests']
	subdir('drivers/sim')
	subdir('lib/support')
endif
if wanted['apps']
	jansson_dep = dependency('jansson')
	subdir('app/cli')
	subdir('app/perf')
	subdir('app/stat')
	subdir('bench')
endif
if wanted['compat']
	subdir('lib/compat')
endif
if wanted['examples']
	subdir('examples')
endif
if wanted['tests'] and wanted['apps'] and wanted['compat'] and wanted['examples']
	subdir('test')
elif get_option('tests').enabled()
	error('the tests need the options apps, compat and examples')
endif
