// Joins the parts of an overview into the one object that views draw.

const UNSTARTED = { status: "pending", attempts: 0, dollars: 0 };

export function jobOf({ result, verdict, now, notice, tenants: sketches, staff, logs, spans, claims, destinations }) {
  // Maps, since a role can be any text, "constructor" too.
  const states = new Map(Object.entries(result.tenants));
  const artifacts = new Map(Object.entries(result.artifacts));
  const end = Date.parse(result.ended ?? now);
  const timed = spans.map((span) => ({ ...span, start: Date.parse(span.start), end: Date.parse(span.end ?? now) }));
  const tenants = sketches.map((sketch) => ({
    ...(states.get(sketch.role) ?? UNSTARTED),
    ...sketch,
    exists: states.has(sketch.role),
    passed: new Map(Object.entries(artifacts.get(sketch.role) ?? {})),
    spans: [],
    claims: [],
  }));
  const byRole = new Map(tenants.map((tenant) => [tenant.role, tenant]));
  for (const span of timed) byRole.get(span.role)?.spans.push(span);
  for (const claim of claims) byRole.get(claim.role)?.claims.push(claim);
  for (const tenant of tenants) {
    tenant.time = tenant.spans.reduce((sum, span) => sum + span.end - span.start, 0);
    tenant.critical = tenant.spans.some((span) => span.critical);
  }
  const start = Date.parse(result.created);
  return { ...result, verdict, start, end, notice, tenants, byRole, staff, logs, spans: timed, destinations };
}

/** Says why a tenant is blocked, or else what it is doing. */
export function remarkOn(tenant) {
  const hasStopped = ["escalated", "cancelled"].includes(tenant.status);
  return (hasStopped && tenant.last_error) || tenant.doing || tenant.objective;
}
