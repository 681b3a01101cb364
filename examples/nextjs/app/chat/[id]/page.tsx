import { notFound } from "next/navigation";
import { pageOfMessages } from "@/app/actions";
import { Chat } from "@/components/chat";
import { modelLabel } from "@/lib/model";
import { Turn } from "@/lib/turn";

export default async function ChatPage({ params }: { params: Promise<{ id: string }> }) {
  const { id } = await params;
  if (!Turn.shape.id.safeParse(id).success) notFound();
  return <Chat key={id} id={id} stored={await pageOfMessages(id)} modelLabel={modelLabel} />;
}
