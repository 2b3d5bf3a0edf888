// Arranges tenants in layers for the graph: by phase in a workflow, and otherwise by depth of dependency.

const INTEGRATOR = /^integrate(#\d+)?$/;

/** Returns a list of { title, tenants }. */
export function layersOf(job) {
  const hasPhases = job.tenants.some((tenant) => tenant.phase);
  const depths = depthsOf(job);
  const awaited = new Set(job.tenants.flatMap((tenant) => tenant.depends_on));
  const isIntegrator = ({ role, depends_on }) => INTEGRATOR.test(role) && !depends_on.length && !awaited.has(role);
  const titleOf = (tenant) => (hasPhases ? (tenant.phase ?? "No phase") : `Stage ${depths.get(tenant.role) + 1}`);
  const own = job.tenants.filter((tenant) => !isIntegrator(tenant));
  if (!hasPhases) own.sort((a, b) => depths.get(a.role) - depths.get(b.role));
  const layers = [...Map.groupBy(own, titleOf), ["Integration", job.tenants.filter(isIntegrator)]];
  return layers.filter(([, tenants]) => tenants.length).map(([title, tenants]) => ({ title, tenants }));
}

/** This uses no recursion, since a chain can be thousands long. */
function depthsOf(job) {
  const depths = new Map(job.tenants.map((tenant) => [tenant.role, 0]));
  const edges = edgesOf(job);
  const onward = Map.groupBy(edges, (edge) => edge.from);
  const unmet = new Map([...Map.groupBy(edges, (edge) => edge.to)].map(([role, list]) => [role, list.length]));
  const ready = [...depths.keys()].filter((role) => !unmet.has(role));
  for (const role of ready) {
    for (const { to } of onward.get(role) ?? []) {
      depths.set(to, Math.max(depths.get(to), depths.get(role) + 1));
      unmet.set(to, unmet.get(to) - 1);
      if (unmet.get(to) === 0) ready.push(to);
    }
  }
  return depths;
}

export function edgesOf(job) {
  return job.tenants.flatMap(({ role, depends_on }) =>
    [...new Set(depends_on)].filter((from) => job.byRole.has(from)).map((from) => ({ from, to: role })),
  );
}

/**
 * Each layer as a column of slots, { id, tenant }, and each edge with the ids of the slots that it goes `through`.
 * An edge that skips a column gets an empty slot there, so that it passes behind no card. A slot is put near
 * those that lead to it, which undoes most crossings.
 */
export function columnsOf(layers, edges) {
  const columns = layers.map(({ tenants }) => tenants.map((tenant) => ({ id: tenant.role, tenant })));
  const columnOf = new Map(columns.flatMap((slots, index) => slots.map(({ id }) => [id, index])));
  const sources = new Map();
  const routed = edges.map((edge) => {
    const through = [edge.from];
    for (let index = columnOf.get(edge.from) + 1; index < columnOf.get(edge.to); index++) {
      // No role holds a newline.
      const id = `${edge.from}\n${index}`;
      if (!columns[index].some((slot) => slot.id === id)) columns[index].push({ id });
      through.push(id);
    }
    through.push(edge.to);
    through.slice(1).forEach((id, index) => sources.set(id, [...(sources.get(id) ?? []), through[index]]));
    return { ...edge, through };
  });
  const heights = new Map();
  const wish = ({ id }) => (sources.get(id) ?? []).reduce((sum, from, _, all) => sum + (heights.get(from) ?? 0) / all.length, 0);
  for (const slots of columns) {
    slots.sort((a, b) => wish(a) - wish(b));
    slots.forEach(({ id }, index) => heights.set(id, index - (slots.length - 1) / 2));
  }
  return { columns, routed };
}
