"""Templates that between them use all that the interpreter has, and a conversation for them."""

# ruff: noqa: E501

MESSAGES = [
    {"role": "system", "content": "  Be brief.\n"},
    {"role": "user", "content": 'Où est l\'été? "<b>"\t😀', "tags": ["b", "A", "b"], "n": 2},
    {"role": "assistant", "content": "<think>hm</think>\n\nHere.", "call": {"z": 1.0, "a": None}},
]

EXPRESSIONS = r"""
1 + 2 * 3 ** 2 - 7 // 2, -7 % 3, 7 / 2, 2 ** -1, 1e3, 1_000, -2 | abs, true + 1
'a' ~ 1 ~ none ~ true ~ nothing, 'ab' * 2, [1] + [2] * 2, 'a' 'b' + "c"
1 < 2, 'b' >= 'a', [1, 2] < [1, 3], 1 == 1.0, (1,) == [1], {'a': 1} != {'a': 1}
not 1 == 2, not 0 and '' or 'x', 0 or [], 1 and 2, 'a' not in 'cab', 2 in [1, 2], 'a' in nothing
'x' if 0 else 'y' if 1 else 'z', ('x' if 0) is defined, 1 if nothing is not defined else 2
'\n\t\\ \' \" \x41\u00e9 \d', {'k': {'j': "it's"}}, (), (1,), '\x07\u00a0'
messages[1].content[:3], messages[1]['content'][-1], 'abcdef'[4:1:-2], [1, 2, 3][::-1], 'abc'[9:]
messages.1.tags.0, messages[-1].role, messages[7] is defined, messages[0].call is undefined
messages | length, messages[1].content | length, nothing | length, messages[2].call | count
messages[0].content.strip(), '--a-'.lstrip('-'), '\u3000a \n'.rstrip(), ' éaé ' | trim | trim('é')
' a  b c '.split(), 'a,b,,c'.split(','), 'a,b,c'.split(',', 1), 'a,b,c'.rsplit(',', 1), 'a b c '.split(none, 1)
'aaa'.replace('a', 'b', 2), 12 | replace(1, 'x'), 'éa'.find('a'), 'a'.find('b'), 'aaa'.count('aa')
'ab'.startswith('a'), 'ab'.endswith(('x', 'b')), '-'.join(['a', 'b']), '<{}|{}>'.format(1, 'b')
'éa Bc'.upper(), 'ÉA' | lower, 'éa bC'.title(), 'éa bC' | capitalize
messages[2].call.items() | list, messages[2].call.keys() | list, messages[2].call.values() | list
messages[2].call.get('a', 3), messages[2].call.get('b'), messages[2].call.get('b', 3)
messages[2].call | dictsort, messages[2].call | items | list, dict(a=1, b=2), {1: 2, 1.0: 3}
messages | tojson
messages[1:] | tojson(indent=2, sort_keys=true), [[], {}] | tojson(indent=1)
messages[1] | tojson(ensure_ascii=true, separators=(',', ':')), '\x01\b' | tojson, {1: true} | tojson
messages | map(attribute='role') | join('/'), ['a '] | map('trim') | list, messages | join(' ', 'role')
messages | map(attribute='n', default=0) | list, messages | map(attribute='tags.1', default=0) | list
messages | selectattr('role', 'equalto', 'user') | list | length, messages | rejectattr('n') | list | length
[0, 1, 2, 3] | select | list, [1, 2, 3] | reject('odd') | list, [1, 2] | select('in', [2]) | list
messages[1].tags | sort, messages[1].tags | unique | list, [2, 3, 1] | sort(reverse=true), [2, 1] | min, [1, 2] | max
messages[1].tags | first, 'abc' | last, [] | first is defined, 'abc' | reverse, [1, 2] | reverse | list, 'ab' | list
nothing | default('d'), '' | default('d'), '' | default('d', true), none | string, ('a' | safe) ~ ''
'12' | int, 'x' | int, 2.7 | int, '1.5' | float, 'a\n\nb' | indent(2), 'a\nb' | indent('>', true)
range(3) | list, range(5, 0, -2) | list, strftime_now('%%'), strftime_now is defined
1 is number, true is boolean, 1 is true, 1.0 is integer, 1.0 is float, none is none, 6 is divisibleby 3, 2 is even
'a' is string, 'a' is iterable, {} is mapping, {} is sequence, 1 is iterable, 1 is eq 1, 1 is lt(2), 0 is false
nothing.a
nothing + 'a'
'a' + 1
1 // 0
[].append(1)
none | length
raise_exception('no')
"""

STATEMENTS = [
    "a\n  {% if true %}\n  b\n  {% endif %}\n\t{# note #}\nc {% if 1 %} d{% endif %}\n{{ 1 }}\ne\n",
    "  {% if 1 %}a \n {%- endif -%} \n b {{- ' c ' -}} \n d\n  {%+ if 1 +%}\ne{% endif %} {#- x -#} f",
    "a\r\n{% if 1 %}\r\nb\r{% endif %}{{ {'a': {'b': '}} %}'}} }} { x }",
    "{% if 0 %}a{% elif none %}b{% elif 'x' %}c{% else %}d{% endif %}",
    "{% for m in messages if m.role != 'system' %}{{ loop.index }}{{ loop.index0 }}{{ loop.first }}"
    "{{ loop.last }}{{ loop.length }}{{ loop.revindex }}{{ loop.revindex0 }}{{ eos_token }}{% endfor %}",
    "{% for i in 'abc' %}{{ loop.previtem }}{{ i }}{{ loop.nextitem }} {% endfor %}",
    "{% for a in [] %}x{% else %}none{% endfor %}{% for a in nothing %}x{% endfor %}",
    "{% for k, v in messages[2].call.items() %}{{ k }}={{ v }};{% endfor %}",
    "{% for i in range(9) %}{% if i == 1 %}{% continue %}{% elif i == 3 %}{% break %}{% endif %}"
    "{% for j in 'xy' %}{{ loop.index }}{% endfor %}{{ loop.index }} {% endfor %}",
    "{% set x = 1 %}{% for i in 'ab' %}{{ x }}{% set x = x + 1 %}{{ x }}{% endfor %}{{ x }}"
    "{% if 1 %}{% set x = 5 %}{% endif %}{{ x }}",
    "{% set ns = namespace({'a': 1}, n=0) %}{% for i in range(4) %}{% set ns.n = ns.n + i %}"
    "{% endfor %}{{ ns.n }}{{ ns.a }}{% set ns.me = ns %}{{ ns.me.me.n }}",
    "{% set a, b = 1, 2 %}{% set c %}<{{ a }}{{ b }}>{% endset %}{{ c | length }}{{ c }}",
    "{% macro f(n, end='!') %}{{ n }}{{ f(n - 1, end=end) if n else end }}{% endmacro %}"
    "{{ f(2) }}{{ f(1, '?') | upper }}",
    "{% macro f(a) %}{{ a is defined }}{{ i is defined }}{{ late }}{% endmacro %}{% set late = 1 %}"
    "{% for i in 'a' %}{{ f() }}{% endfor %}",
    "{% generation %}a{% endgeneration %}b",
    "{% set m = messages[0] %}{% set m.role = 1 %}",
    "{% set a, b = [1] %}",
    "{% if 1 %}a",
    "{{ 1 + }}",
    "{% endfor %}",
]

TEMPLATES = [f"{{{{ [{line}] }}}}" for line in EXPRESSIONS.strip().splitlines()] + STATEMENTS
